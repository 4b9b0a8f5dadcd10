"""Scripts that leak, and their healthy twins, under the watchers in the host's Python."""

import pytest

from tlslab.analysis.findings.leak import Leak
from tlslab.results.model import own_frame
from watched.leaks import FAULTY, HEALTHY
from watched.on_host import Host, host_python, lab_server

_ALWAYS = ("sessions in a list", "a task for each request", "caches that are still filling")


@pytest.fixture(scope="module")
def host(once):
    with lab_server() as server:
        yield Host(host_python(once), server)


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(one, id=one.name, marks=() if one.name in _ALWAYS else pytest.mark.long)
        for one in (*FAULTY, *HEALTHY)
    ],
)
def test_the_marked_line_leaks_and_no_other(host, script, tmp_path):
    result = host.result(script, tmp_path)
    leaks = Leak.among(result.findings)
    assert (result.verdict, result.warnings) == ("ok", []), result.output
    assert [own_frame(leak.stack).line for leak in leaks] == script.lines("leak"), leaks
    assert all(script.says in leak.text and leak.is_own for leak in leaks), leaks
