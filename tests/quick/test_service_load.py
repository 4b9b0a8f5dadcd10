"""The pure parts of a service's run: its entry module, and which events belong to the load."""

import pytest

from tlslab.execution.service import of_the_load
from tlslab.spec import entry_module
from tlslab.spec.user_script import UserRun

SOURCES = [
    "api.py",
    "gunicorn.conf.py",
    "manage.py",
    "src/shop/wsgi.py",
    "tasks/__init__.py",
    "tool/__main__.py",
]


@pytest.mark.parametrize(
    ("command", "module"),
    [
        ("uvicorn api:app --port 8000", "api.py"),
        ("gunicorn -c gunicorn.conf.py -b 0.0.0.0:80 api:app", "api.py"),
        ("gunicorn --config=gunicorn.conf.py --chdir src shop.wsgi:create_app()", "src/shop/wsgi.py"),
        ("python ./manage.py runserver", "manage.py"),
        ("python -m tool", "tool/__main__.py"),
        ("celery -A tasks worker", "tasks/__init__.py"),
        ("celery --app=tasks worker", "tasks/__init__.py"),
        ("pytest -q", None),
    ],
)
def test_the_entry_module_is_the_one_that_the_command_names(command, module):
    assert entry_module.of(command.split(), SOURCES, []) == module


def test_a_command_that_names_none_has_the_outermost_file_of_the_fault():
    assert entry_module.of(["pytest"], SOURCES, ["gone.py", "manage.py", "api.py"]) == "manage.py"


@pytest.mark.parametrize(
    ("words", "name"), [("python -m uvicorn api:app", "uvicorn"), ("bin/serve -m 3", "serve"), ("", "fetch")]
)
def test_a_command_is_named_by_its_program(words, name):
    assert UserRun(tuple(words.split()), is_command=True).name == name


def test_the_start_and_the_stop_of_a_service_are_not_held_against_its_load():
    before, after = ["start", "ca-load", "error"], ["error", "classes"]
    events = [{"kind": kind} for kind in [*before, "load-start", "ca-load", "error", "load-end", *after]]
    assert [event["kind"] for event in of_the_load(events)] == [
        *("start", "early-error", "load-start", "ca-load", "error", "load-end", "classes")
    ]
    assert of_the_load(events[:3]) == events[:3]
