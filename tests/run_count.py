"""Counts the sandboxed runs that tests start, refuses them outside tests/e2e, and lists the slowest tests."""

import os
import tempfile
from collections import Counter
from pathlib import Path

import pytest

END_TO_END = Path(__file__).parent / "e2e"
SLOWEST = 15


class RunCount:
    """The lab appends a line to TLSLAB_RUN_LOG for each run. Each worker has a log of its own."""

    def __init__(self, config):
        self._log = tempfile.NamedTemporaryFile(prefix="tlslab-runs-")  # noqa: SIM115
        config.add_cleanup(self._log.close)
        os.environ["TLSLAB_RUN_LOG"] = self._log.name
        self._runs, self._seconds = Counter(), Counter()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        report.sandboxed_runs = len(self._log.readlines())
        may_run = item.path.is_relative_to(END_TO_END) or os.environ.get("RECORD")
        if report.sandboxed_runs and report.passed and not may_run:
            report.outcome = "failed"
            report.longrepr = "Only tests/e2e may start a sandboxed run. Replay a recording, or use a fake."
        return report

    def pytest_runtest_logreport(self, report):
        self._runs[report.nodeid] += getattr(report, "sandboxed_runs", 0)
        self._seconds[report.nodeid] += report.duration

    def pytest_terminal_summary(self, terminalreporter):
        if not self._seconds:
            return
        terminalreporter.section(f"{self._runs.total()} sandboxed runs; the slowest tests")
        for test, seconds in self._seconds.most_common(SLOWEST):
            terminalreporter.line(f"{seconds:6.1f} s {self._runs[test]:4} runs  {test}")
