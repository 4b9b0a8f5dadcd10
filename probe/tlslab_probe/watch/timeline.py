"""Reports each line that rebinds a watched name, and each module that still holds the original.

The run that has this watcher is the closely observed one, so it also starts `ran` and `made`.
"""

import os
import sys

from tlslab_probe import distributions, failures, frames, hooks
from tlslab_probe.events import emit, get_ident, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import bindings, following, made, ran, stale

# Beside the sampler, the script must keep its speed. A patch comes soon after its library's import, so
# the script is then followed only for this many calls or lines after each new import.
STEPS_AFTER_IMPORT = 20000


class Timeline(object):
    def __init__(self):
        # type: () -> None
        is_sampled = "sampler" in os.environ.get("TLSLAB_WATCH", "").split()
        self.steps = STEPS_AFTER_IMPORT if is_sampled else float("inf")
        self.imported_by = {}  # type: dict[str, list[tuple[Any, int]]]
        self.follower = following.follower()  # type: Any

    def importing(self, name):
        # type: (str) -> None
        if name not in self.imported_by:
            stale.remember_script()
            self.imported_by[name] = stale.importing_lines(frames.positions(sys._getframe()))
            if self.follower and get_ident() == frames.main_thread[0]:
                if self.follower.steps_left <= 0:
                    bindings.report_changes()
                self.follower.follow(self.steps)

    def report_stale(self):
        # type: () -> None
        stale.report(bindings.replaced(), self.imported_by)
        emit("modules", names=sorted(text(name) for name, module in list(sys.modules.items()) if module))

    def finish(self):
        # type: () -> None
        self.follower.stop()
        self.follower = None  # or a later import would have code followed while Python shuts down
        bindings.report_changes()
        self.report_stale()


def install():
    # type: () -> Any
    __import__("time")
    for module in bindings.WATCHED:
        hooks.after_import(module, bindings.watch)
    distributions.report()  # now, since a crash leaves no time for it
    finishers = [ran.install(), made.install()]
    timeline = Timeline()
    timeline.follower.follow(timeline.steps)
    hooks.on_any_import.append(timeline.importing)
    failures.before_first_request.append(timeline.report_stale)  # in case the process never gets to exit

    def finish():
        # type: () -> None
        for each in finishers + [timeline.finish]:
            each()

    return finish
