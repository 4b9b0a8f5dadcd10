"""The lab's remedies: all compile where they may run."""

import json
import tomllib

import pytest

from support import NO_SEARCH, ROOT, tlslab, write

REMEDIES = tomllib.loads((ROOT / "stages/remedies.toml").read_text())["remedy"]
COMPILES = """
    import json
    for name, code in json.load(open("remedies.json")):
        compile(code + "\\n", name, "exec")
        print(name)
"""


def repro(folder, code, *words):
    app = write(folder / "app.py", code)
    return tlslab("repro", app, *words, *NO_SEARCH, "--backend", "local", cwd=folder)


@pytest.mark.parametrize("python", ["2.6.9", "2.7.15", "3.7.2", "3.13"])
def test_every_remedy_compiles(tmp_path, python):
    minor = ".".join(python.split(".")[:2])
    codes = {
        one["name"]: one["code"] for one in REMEDIES if "code" in one and minor in one.get("pythons", [minor])
    }
    write(tmp_path / "remedies.json", json.dumps(list(codes.items())))
    cell = repro(tmp_path, COMPILES, "--with", "remedies.json", "--python", python).first
    assert codes and cell["output"].splitlines() == list(codes), cell["error"]
