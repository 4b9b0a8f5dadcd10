
// Draws each grid over two chosen axes, and lists the cells of a chosen box. The rules stand without this.
const SIGNS = { good: "\u2713", slow: "\u25b2", bad: "\u2715", none: "\u25cb" };
const MOST_LISTED = 100;

function element(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function choice(parent, title, names, chosen) {
  const select = element(element(parent, "label", title + " "), "select");
  names.forEach((name, index) => select.add(new Option(name, index, false, index === chosen)));
  return select;
}

function verdictIn(parent, state, more = "") {
  element(parent, "span", `${SIGNS[state.kind]} ${state.name}${more}`, "outcome " + state.kind);
}

function cellsOf(grid) {
  return grid.cells.map((state, number) => {
    const point = [];
    for (let rest = number, at = grid.axes.length - 1; at >= 0; at--) {
      point[at] = rest % grid.axes[at].values.length;
      rest = Math.floor(rest / grid.axes[at].values.length);
    }
    const isPossible = !grid.states[state].reason;
    return { point, state: grid.states[state], isPossible, result: grid.ran[number] };
  });
}

function listCells(grid, listed, cells) {
  const rank = (cell) => (cell.result ? 0 : cell.isPossible ? 1 : 2);
  listed.replaceChildren();
  for (const cell of cells.toSorted((one, other) => rank(one) - rank(other)).slice(0, MOST_LISTED)) {
    const item = element(listed, "div", "", "cell");
    const values = grid.axes.map((axis, at) => `${axis.title} ${axis.values[cell.point[at]]}`);
    const heading = element(item, "p", values.join(", ") + ": ");
    const isInferred = cell.isPossible && !cell.result && cell.state.name !== "skipped";
    verdictIn(heading, cell.state, isInferred ? ", inferred" : "");
    for (const line of cell.result ?? (cell.isPossible ? [] : [cell.state.reason])) element(item, "p", line, "hint");
    const words = grid.axes.map((axis, at) => axis.words[cell.point[at]]);
    if (cell.isPossible) element(item, "pre", [grid.command[0], ...words, grid.command[1]].join(" ").trim());
  }
  if (cells.length > MOST_LISTED) {
    element(listed, "p", `And ${cells.length - MOST_LISTED} more. Choose values above to see those.`, "hint");
  }
}

function drawBox(parent, cells, onChoice) {
  const possible = cells.filter((cell) => cell.isPossible);
  const ran = possible.filter((cell) => cell.result).length;
  const button = element(parent, "button", "", possible.length && !ran ? "inferred" : "");
  const shown = possible.length ? possible : cells.slice(0, 1);
  const byName = Map.groupBy(shown, (cell) => cell.state.name);
  for (const same of byName.values()) verdictIn(button, same[0].state, byName.size > 1 ? ` (${same.length})` : "");
  if (possible.length) element(button, "small", `${ran} of ${possible.length} ran`);
  button.addEventListener("click", () => onChoice(button));
}

function explore(root) {
  const grid = JSON.parse(root.dataset.grid);
  const cells = cellsOf(grid);
  const [choices, table, listed] = [".choices", "table", ".listed"].map((name) => root.querySelector(name));
  const titles = grid.axes.map((axis) => axis.title);
  const sides = [choice(choices, "rows", titles, grid.first[0]), choice(choices, "columns", titles, grid.first.at(-1))];
  const filters = grid.axes.map((axis) => choice(choices, axis.title, ["any", ...axis.values], 0));

  function draw() {
    const [down, across] = sides.map((select) => select.selectedIndex);
    filters.forEach((select, at) => (select.parentElement.hidden = at === down || at === across));
    const wanted = filters.map((select) => (select.parentElement.hidden ? -1 : select.selectedIndex - 1));
    const chosen = cells.filter((cell) => wanted.every((index, at) => index < 0 || cell.point[at] === index));
    const column = (cell) => (down === across ? 0 : cell.point[across]);
    const boxes = Map.groupBy(chosen, (cell) => `${cell.point[down]} ${column(cell)}`);
    const columns = down === across ? ["verdict"] : grid.axes[across].values.map((value) => `${titles[across]} ${value}`);
    for (const part of [table.tHead, table.tBodies[0], listed]) part.replaceChildren();
    const head = table.tHead.insertRow();
    for (const name of [titles[down], ...columns]) element(head, "th", name).scope = "col";
    grid.axes[down].values.forEach((value, index) => {
      const row = table.tBodies[0].insertRow();
      element(row, "th", value).scope = "row";
      columns.forEach((_, at) => {
        const inBox = boxes.get(`${index} ${at}`);
        drawBox(row.insertCell(), inBox, (button) => {
          for (const other of table.querySelectorAll("button")) other.ariaPressed = other === button;
          listCells(grid, listed, inBox);
        });
      });
    });
  }

  choices.addEventListener("change", draw);
  draw();
  root.hidden = false;
}

document.querySelectorAll(".explorer").forEach(explore);
