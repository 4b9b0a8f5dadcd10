"""A line among a call's arguments, at which an old Python reports the call, is shown with that call."""

import fake_system  # noqa: F401  (it imports the probe)
from tlslab.analysis import sites
from tlslab.results.model import Frame
from tlslab_probe import open_calls

SOURCE = '''\
"""A text with open(
"""
session = http.AsyncClient(
    # a comment with another(
    headers={
        "a": ")\\"(",
    },
    auth=login(
        user
    ),
    timeout=None
)
names = [
    "a",
]
'''


def test_each_line_has_the_innermost_call_that_is_open():
    outer = dict.fromkeys([4, 5, 6, 7, 8, 11, 12], "http.AsyncClient")
    assert open_calls.by_line(SOURCE) == outer | {9: "login", 10: "login"}


def test_such_a_line_is_quoted_with_its_call():
    frame = Frame(file="app.py", line=11, code="timeout=None", owner="script", within="http.AsyncClient")
    assert sites.quoted([frame]) == "app.py:11 (`timeout=None`, in the call of `http.AsyncClient`)"
