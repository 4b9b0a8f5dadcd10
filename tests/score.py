"""`make cases`: holds the lab to each case.json, and prints what fell short. See cases/README.md."""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.utils import canonicalize_name

from support import NO_SEARCH, ROOT, tlslab

CASES = {
    path.parent.name: path.parent
    for group in ("cases", "known-answers", "harm", "causes", "networks")
    for path in sorted((ROOT / "tests" / group).glob("*/case.json"))
}
CHECKED = {"python", "options", "observed", "also", "error_contains", "openssl_reported", "findings"}
CHECKED |= {"findings_absent", "proven", "never_says", "runs", "culprits", "command", "cause_mentions"}
CHECKED |= {"most_tried", "reason_mentions"}
OF_THE_PATCH = {"must_patch", "prints", "after", "patch_never"}
FOR_THE_READER = {"source", "evidence", "cause", "fix", "right"}


def read_case(folder):
    case = json.loads((folder / "case.json").read_text())
    if unknown := case.keys() - CHECKED - OF_THE_PATCH - FOR_THE_READER:
        raise ValueError(f"{folder / 'case.json'} has keys that nothing checks: {', '.join(sorted(unknown))}")
    return case


def is_reported(wanted, cell):
    for finding in cell.get("findings", []):
        lines = [f"{frame['file']}:{frame['line']}" for frame in finding.get("stack", [])]
        if finding["kind"] == wanted["kind"] and ("at" not in wanted or wanted["at"] in lines):
            return True
    return False


def diagnosis_shortfalls(case, run):
    """Say how one `repro` differs from the case."""
    yield from _outcome_shortfalls(case, run.first)
    yield from _finding_shortfalls(case, run.first)
    cause = (run.first.get("cause") or {}).get("text", "")
    yield from (
        f"the cause lacks {one}" for one in case.get("cause_mentions", []) if not re.search(one, cause)
    )
    said = " ".join((run.out + run.err).split()).casefold()
    yield from (f"says {text!r}" for text in case.get("never_says", []) if text.casefold() in said)
    yield from _fix_shortfalls(case, run)
    yield from _search_shortfalls(case, run.first)


def _outcome_shortfalls(case, cell):
    verdicts = [case.get("observed", cell["verdict"]), *case.get("also", [])]
    if cell["verdict"] not in verdicts:
        yield f"{cell['verdict']}, not {' or '.join(verdicts)}"
    if not f"{cell['python']}.".startswith(f"{case['python']}."):
        yield f"ran on Python {cell['python']}"
    for key, field in (("error_contains", "error"), ("openssl_reported", "openssl")):
        if case.get(key, "") not in (cell[field] or ""):
            yield f"its {field} lacks {case[key]!r}"


def _finding_shortfalls(case, cell):
    for wanted in case.get("findings", []):
        if not is_reported(wanted, cell):
            yield f"no {wanted['kind']} finding" + (f" at {wanted['at']}" if "at" in wanted else "")
    for kind in case.get("findings_absent", []):
        if is_reported({"kind": kind}, cell):
            yield f"a false {kind} finding"


def _search_shortfalls(case, cell):
    search = cell.get("search") or {}
    if (tried := search.get("tried", 0)) > case.get("most_tried", tried):
        yield f"it tried {tried} changes, not at most {case['most_tried']}"
    if not re.search(case.get("reason_mentions", ""), search.get("reason", "")):
        yield f"the search's reason lacks {case['reason_mentions']}"
    for fix in cell["fixes"]:
        if fix.get("runs") and not fix.get("observation"):
            yield f"{fix['name']} was tried with no observation"


def _fix_shortfalls(case, run):
    if case.get("proven") is True and not run.fixes:
        yield "no fix proven"
    if case.get("proven") is False and run.fixes:
        yield f"a false fix: {', '.join(run.fixes)}"
    for fix in run.first["fixes"]:
        if fix.get("helped") and fix["worked"]:
            yield f"{fix['name']} only helped, yet counts as proven"


class Scoring:
    """Runs one case, in copies of its folder. `runs` keeps each command's outcome by name."""

    def __init__(self, folder, backend="auto", keep=None, tlslab=tlslab):
        self.folder, self.backend, self.keep, self._tlslab = folder, backend, keep, tlslab
        self.case = read_case(folder)
        self.runs = {}
        self.patch = ""

    def shortfalls(self):
        found, tries = [], self.case.get("runs", 1)
        for number in range(1, tries + 1):
            found += self._in_copy(self._diagnose, "repro" if tries == 1 else f"repro-{number}")
        if "culprits" in self.case:
            found += self._in_copy(self._blame, "blame")
        return list(dict.fromkeys(found))

    def _in_copy(self, check, name):
        found = []
        with tempfile.TemporaryDirectory() as scratch:
            try:
                found.extend(check(name, Path(shutil.copytree(self.folder, Path(scratch, "case")))))
            except Exception as error:  # a traceback, a bad exit status or result file, or no end
                found.append(f"{name} failed: {(str(error).strip().splitlines() or [repr(error)])[-1]}")
        return found

    def _run(self, name, copy, command, *words, is_patched=False):
        options = ["--python", self.case["python"], *self.case.get("options", []), "--backend", self.backend]
        if is_patched:  # the last --budget counts, and a diff that was tried no longer applies
            tried = [at + step for at, word in enumerate(options) if word == "--try" for step in (0, 1)]
            options = [*(word for at, word in enumerate(options) if at not in tried), *NO_SEARCH]
        subject = ["--", *self.case["command"]] if "command" in self.case else ["app.py"]
        run = self.runs[name] = self._tlslab(
            command, *words, *options, *subject, cwd=copy, status=None, check=False
        )
        self._keep(f"{name}.out", run.out)
        self._keep(f"{name}.err", run.err)
        self._keep(f"{name}.json", json.dumps(run.results, indent=1))
        run.check()
        return run

    def _keep(self, name, text):
        if self.keep:
            (self.keep / self.folder.name).mkdir(parents=True, exist_ok=True)
            (self.keep / self.folder.name / name).write_text(text, encoding="utf-8")

    def _diagnose(self, name, copy):
        case, patch = self.case, copy.parent / "fix.diff"
        is_about_harm = bool(case.keys() & OF_THE_PATCH)
        wants_patch = is_about_harm or case.get("proven") or (self.keep and "proven" not in case)
        writing = ["--write-fix", patch, *["--unsafe-fixes"] * (not is_about_harm)] if wants_patch else []
        run = self._run(name, copy, "repro", "-r", "requirements.txt", *writing)
        yield from diagnosis_shortfalls(case, run)
        if patch.exists():
            self._keep(f"{name}.diff", patch.read_text(errors="replace"))
            self.patch = "unsafe patch" if "with the unsafe fix" in run.out else "safe patch"
            yield from self._try_patch(name, copy, patch) if is_about_harm or case.get("proven") else []
        elif case.get("must_patch") or (case.get("proven") and run.fixes):
            yield "no patch written"

    def _try_patch(self, name, copy, patch):
        if (never := self.case.get("patch_never")) and re.search(never, patch.read_text(), re.MULTILINE):
            yield f"the patch holds {never}"
        applied = subprocess.run(["git", "apply", patch], cwd=copy, capture_output=True, text=True)
        if applied.returncode:
            yield f"git apply refuses the patch: {' '.join(applied.stderr.split())}"
            return
        cell = self._run(f"{name}-patched", copy, "repro", "-r", "requirements.txt", is_patched=True).first
        has_nothing_to_send = "command" not in self.case and "TLSLAB_URL" not in (copy / "app.py").read_text()
        healthy = ["ok", "concurrent", *["inconclusive"] * has_nothing_to_send]
        healthy += [] if self.case.get("proven") else ["serial"]  # a plain loop, cured of a cost or an error
        if cell["verdict"] not in healthy:
            yield f"patched, it is {cell['verdict']}"
        left = {found["kind"] for found in cell.get("findings", []) if not found.get("remark")}
        for kind in sorted(left & {wanted["kind"] for wanted in self.case.get("findings", [])}):
            yield f"patched, it still has a {kind} finding"
        if not re.search(self.case.get("prints", ""), cell["output"], re.MULTILINE):
            yield f"patched, it does not print {self.case['prints']}"
        for figure, wanted in self.case.get("after", {}).items():
            if cell["server"][figure] != wanted:
                yield f"patched, the server's {figure} is {cell['server'][figure]}, not {wanted}"

    def _blame(self, name, copy):
        run = self._run(name, copy, "blame", "--good", "good.txt", "--bad", "requirements.txt")
        blamed = sorted(canonicalize_name(culprit["name"]) for culprit in run.results.get("culprits") or [])
        if blamed != sorted(map(canonicalize_name, self.case["culprits"])):
            yield f"blames {', '.join(blamed) or 'nothing'}, not {', '.join(self.case['culprits'])}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help="a case's name, or any folder of that form")
    parser.add_argument("--jobs", type=int, default=1, help="cases at a time")
    parser.add_argument("--backend", choices=("auto", "docker", "local"), default="auto")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep each case's output and results here")
    given = parser.parse_args()
    folders = [CASES.get(name) or Path(name).resolve() for name in given.names or CASES]
    if unknown := [folder.name for folder in folders if not (folder / "case.json").is_file()]:
        parser.error(f"no such case: {', '.join(unknown)}. The cases are: {', '.join(CASES)}")
    if given.jobs < 1:
        parser.error("--jobs must be 1 or more")

    def holds(folder):
        began = time.monotonic()
        scoring = Scoring(folder, given.backend, given.keep)
        short = scoring.shortfalls()
        line = f"{'SHORT' if short else 'ok':5} {folder.name:40} {time.monotonic() - began:4.0f} s  "
        line += f"{scoring.patch:14}"
        print((line + "; ".join(short)).rstrip() + "\n", end="", flush=True)
        return not short

    with ThreadPoolExecutor(given.jobs) as pool:
        held = list(pool.map(holds, folders))
    print(f"score: {sum(held)} of {len(held)}")
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
