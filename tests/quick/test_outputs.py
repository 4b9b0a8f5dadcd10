"""Outputs are kept off inputs, however the two are named."""

import pytest

from support import write
from tlslab.base import outputs
from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.results import file
from tlslab.results.model import Results


@pytest.fixture(autouse=True)
def no_outputs():
    yield
    outputs.forget()


def test_a_refusal_that_was_caught_still_keeps_the_result_file_off_the_input(tmp_path):
    outputs.declare("--json", mine := write(tmp_path / "pip.conf", "mine"))
    with pytest.raises(UsageError):
        read_input(mine)
    with pytest.raises(UsageError, match="would replace"):
        file.write(mine, Results(format=1, cells=[]))
    assert mine.read_text() == "mine"


def test_a_file_that_a_folder_links_to_is_an_input(tmp_path):
    outputs.declare("--json", mine := write(tmp_path / "data.json", "{}"))
    (tmp_path / "service").mkdir()
    outputs.protect(tmp_path / "service")
    (tmp_path / "service/link").symlink_to(mine)
    with pytest.raises(UsageError, match="would replace"):
        outputs.protect(tmp_path / "service")


def test_two_outputs_cannot_share_a_file(tmp_path):
    outputs.declare("--json", tmp_path / "out")
    with pytest.raises(UsageError, match="would both write"):
        outputs.declare("--write-fix", tmp_path / "a" / ".." / "out")
