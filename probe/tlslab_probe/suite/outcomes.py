"""Reports how each test ended, under pytest and under the runners that build on unittest."""

from tlslab_probe.events import emit, text
from tlslab_probe.hooks import after_import, wrap, wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

_OF_UNITTEST = {
    "addSuccess": "passed",
    "addError": "failed",
    "addFailure": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def _report(name, outcome):
    # type: (Any, str) -> None
    try:
        emit("suite-test", name=text(name), outcome=outcome)
    except Exception:
        pass  # a test has left a mock in the place of something that this needs


class _PytestPlugin(object):
    """Under xdist, both a worker and the main process report each test."""

    def __init__(self):
        # type: () -> None
        self.ended = []  # type: list[tuple[str, str]]

    def pytest_sessionstart(self):
        # type: () -> None
        emit("suite-runner")

    def pytest_collectreport(self, report):
        # type: (Any) -> None
        if report.failed:
            _report(report.nodeid, "failed")

    def pytest_runtest_logreport(self, report):
        # type: (Any) -> None
        if report.outcome in ("failed", "skipped") or (report.passed and report.when == "call"):
            is_subtest = hasattr(report, "context")
            if report.failed or not is_subtest:
                self.ended.append((report.nodeid, report.outcome))
        while self.ended and report.when not in ("setup", "call"):  # by then, the test's mocks are gone
            _report(*self.ended.pop())


def _with_plugin(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    config = original(*args, **kwargs)
    config.pluginmanager.register(_PytestPlugin())
    return config


def _name_of(test):
    # type: (Any) -> Any
    return test.id() if callable(getattr(test, "id", None)) else test


def _reporting(outcome):
    # type: (str) -> Any
    def add(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        if args[1:]:
            _report(_name_of(args[1]), outcome)
        return original(*args, **kwargs)

    return add


def _add_subtest(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if args[3:] and args[3] is not None:
        _report(_name_of(args[1]), "failed")
    return original(*args, **kwargs)


def _run_suite(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Report a runner that had nothing to run. Before Python 3.12, and in Django, that is a success."""
    result = original(*args, **kwargs)
    if getattr(result, "testsRun", None) == 0:
        emit("suite-runner")
    return result


def install():
    # type: () -> None
    after_import("_pytest.config", lambda config: wrap(config, "get_config", _with_plugin))
    # Not `unittest` itself: on Python 2, a module that has a callback cannot be run with -m.
    for method, outcome in _OF_UNITTEST.items():
        wrap_method("unittest.result", "TestResult", method, _reporting(outcome))
    wrap_method("unittest.result", "TestResult", "addSubTest", _add_subtest)
    wrap_method("unittest.runner", "TextTestRunner", "run", _run_suite)
