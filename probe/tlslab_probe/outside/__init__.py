"""Reports the ports that the script binds, and what it reaches beside the lab's server.

Python 3.8 and later tell an audit hook. Earlier ones get the same calls from `wrappers`.
"""

import sys

from tlslab_probe import failures
from tlslab_probe.hooks import after_import
from tlslab_probe.outside import hook, libuv, wanted


def install():
    # type: () -> None
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(hook.audit)
    else:
        from tlslab_probe.outside import wrappers

        wrappers.install()
    wanted.install()
    after_import("uvloop", libuv.watch)
    failures.before_first_request.append(hook.check_open_sockets)
