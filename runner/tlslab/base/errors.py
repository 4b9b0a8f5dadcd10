"""Failures that end in a message and an exit status, never in a traceback."""

import errno
import os
from enum import IntEnum

from tlslab.base.masking.secrets import redact


class Exit(IntEnum):
    DONE = 0
    UNEXPECTED = 1
    USAGE = 2
    LAB = 125
    INTERRUPTED = 130


class Failure(Exception):
    status = Exit.LAB

    def __init__(self, message: str) -> None:
        super().__init__(redact(message))


class UsageError(Failure):
    """The command line or an input file is wrong."""

    status = Exit.USAGE


class LabError(Failure):
    """The lab itself could not build or run something. The script is not to blame."""


def from_os_error(error: OSError) -> LabError:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return LabError(
            f"the disk is full ({error}). Free some space, run `tlslab clean`, "
            "or set TLSLAB_CACHE to a folder on another disk."
        )
    return LabError(f"{error}. If that is in the lab's cache, set TLSLAB_CACHE to a folder you can write.")


def check_for_full_disk(said: str, doing: str) -> None:
    """Raise if a helper process's output tells of a full disk, which it reports only in words."""
    if os.strerror(errno.ENOSPC) in said:
        raise from_os_error(OSError(errno.ENOSPC, f"could not {doing}"))
