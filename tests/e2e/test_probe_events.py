"""The probe's events on the Pythons that have no audit hook, and on the newest."""

import json
import tomllib

import pytest

from support import ROOT, tlslab, write
from watched import scenes


@pytest.mark.parametrize("python", ["2.7", "3.7", pytest.param("3.13", marks=pytest.mark.long)])
def test_each_scene_gives_its_events_in_an_environment_of_stage_2(python, tmp_path):
    table = tomllib.loads(next(ROOT.glob("stages/2-*/stage.toml")).read_text())["python"][python]
    keys = [f"{key} = {json.dumps(table[key])}" for key in {"version", "openssl", "packages"} & set(table)]
    head = ["format = 1", 'title = "scenes"', 'script = "app.py"', 'files = ["scenes.json"]']
    write(tmp_path / "stage.toml", "\n".join([*head, f'[python."{python}"]', *keys]))
    write(tmp_path / "app.py", scenes.DRIVER.source)
    names = scenes.SCENES if python == "2.7" else scenes.EXPECTED
    scenes.write_scenes(tmp_path, names)
    cell = tlslab("run", tmp_path, "--backend", "local", "--timeout", 300).first
    assert scenes.outcomes(cell["notes"]) == {name: scenes.EXPECTED[name] for name in names}, cell["output"]
