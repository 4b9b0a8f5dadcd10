"use strict";
// The page is whole without this. It opens the cell that a link names, and compares two cells.
const byId = (id) => document.getElementById(id);
// Only a timed run has these, so they are compared only between two such runs.
const TIMES = ["time", "CPU"];

function openCell(hash) {
  const cell = byId(hash.slice(1));
  if (cell instanceof HTMLDetailsElement) {
    cell.open = true;
    cell.scrollIntoView();
    cell.querySelector("summary").focus();
  }
}

function factsOf(cell) {
  return new Map([...cell.querySelectorAll("dt")].map((dt) => [dt.textContent, dt.nextElementSibling.textContent]));
}

// Redraws copies of waterfalls on the scale of the longest.
function onOneScale(figures) {
  const seconds = (figure) => Number(figure.dataset.seconds);
  const longest = figures.reduce((one, other) => (seconds(other) > seconds(one) ? other : one), figures[0]);
  for (const figure of figures) {
    for (const bar of figure.querySelectorAll("rect")) {
      for (const name of ["x", "width"]) {
        bar.setAttribute(name, (parseFloat(bar.getAttribute(name)) * seconds(figure)) / seconds(longest) + "%");
      }
    }
    figure.querySelector("text:last-of-type").textContent = longest.querySelector("text:last-of-type").textContent;
  }
}

function compare() {
  const cells = ["left", "right"].map((side) => byId("cell-" + byId(side).value));
  const [left, right] = cells.map(factsOf);
  const table = byId("comparison");
  table.tBodies[0].replaceChildren();
  let differences = 0;
  for (const name of new Set([...left.keys(), ...right.keys()])) {
    if (TIMES.includes(name) && !(left.has(name) && right.has(name))) continue;
    const differs = left.get(name) !== right.get(name);
    differences += differs;
    if (!differs && byId("differences").checked) continue;
    const row = table.tBodies[0].insertRow();
    row.className = differs ? "differs" : "";
    const heading = row.appendChild(document.createElement("th"));
    heading.scope = "row";
    heading.textContent = (differs ? "\u2260 " : "") + name;
    for (const facts of [left, right]) row.insertCell().textContent = facts.get(name) ?? "-";
  }
  table.caption.textContent = "Differences, marked \u2260: " + differences;
  const figures = cells.map((cell) => cell.querySelector(".waterfall")?.cloneNode(true));
  onOneScale(figures.filter(Boolean));
  byId("pictures").replaceChildren(...figures.map((figure) => figure ?? document.createElement("p")));
}

for (const link of document.querySelectorAll(".matrix a")) {
  link.addEventListener("click", () => setTimeout(openCell, 0, link.hash));
}
openCell(location.hash);
if (byId("compare")) {
  byId("compare").hidden = false;
  byId("compare").addEventListener("change", compare);
  compare();
}
