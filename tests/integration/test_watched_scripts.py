"""Each script under the watchers, in the host's Python. Every marked line must be named, and no other."""

import pytest

from watched import scenes
from watched.every_script import FAULTY, HEALTHY, on
from watched.on_host import Host, host_python, lab_server


@pytest.fixture(scope="module")
def host(once):
    with lab_server() as server:
        yield Host(host_python(once), server)


@pytest.mark.parametrize("script", on("3.12", FAULTY), ids=lambda script: script.name)
def test_the_marked_lines_are_named(host, script, tmp_path):
    script.check(host.result(script, tmp_path))


@pytest.mark.parametrize("script", on("3.12", HEALTHY), ids=lambda script: script.name)
def test_a_healthy_script_is_not_accused(host, script, tmp_path):
    script.check(host.result(script, tmp_path))


@pytest.mark.parametrize("name", scenes.EXPECTED)
def test_a_scene_gives_its_events(host, name, tmp_path):
    scenes.write_scenes(tmp_path, [name])
    result = host.result(scenes.DRIVER, tmp_path, is_watched=False)
    assert scenes.outcomes(result.notes) == {name: scenes.EXPECTED[name]}, result.output
