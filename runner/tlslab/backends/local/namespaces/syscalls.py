"""The system calls for namespaces and mounts, which Python 3.11 lacks."""

import ctypes
import errno
import os
import signal

NEW_MOUNTS, NEW_IPC, NEW_USERS = 0x20000, 0x8000000, 0x10000000
NEW_PROCESSES, NEW_NETWORK = 0x20000000, 0x40000000
READ_ONLY, NO_SETUID, NO_DEVICES, NO_PROGRAMS = 1, 2, 4, 8
_REMOUNT, _BIND, _RECURSIVE, _SLAVE = 0x20, 0x1000, 0x4000, 0x80000
_DETACH = 2
_NOBODY = 65534
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_SET_DEATH_SIGNAL, _DROP_CAPABILITY = 1, 24
_CAP_DAC_READ_SEARCH, _CAP_SYS_ADMIN = 2, 21

_libc = ctypes.CDLL(None, use_errno=True)


class Unsafe(Exception):
    """A step failed, and left something of the host's within reach. It is no OSError, so nothing skips it."""


def call(name: str, *arguments: object, about: str = "") -> None:
    """Call a function of libc, and raise OSError if it fails."""
    if getattr(_libc, name)(*arguments):
        number = ctypes.get_errno()
        raise OSError(number, f"{about or name}: {os.strerror(number)}")


def write(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def mount(kind: str, target: str, flags: int = 0, options: str = "", source: str = "tlslab") -> None:
    words = map(os.fsencode, (source, target, kind))
    call("mount", *words, ctypes.c_ulong(flags), options.encode(), about=f"mounting {kind or source}")


def bind(source: str, target: str) -> None:
    mount("", target, _BIND | _RECURSIVE, source=source)


def make_read_only(target: str) -> None:
    """Make one mount read-only. A user namespace may not clear its other flags, so they are repeated."""
    kept = os.statvfs(target).f_flag & (NO_SETUID | NO_DEVICES | NO_PROGRAMS)
    mount("", target, _REMOUNT | _BIND | READ_ONLY | kept, source=target)


def keep_mounts_from_the_host() -> None:
    mount("", "/", _RECURSIVE | _SLAVE, source="/")


def change_root(folder: str) -> None:
    """Make a mount the root, and detach the old root, so that no path leads back to it."""
    if not (number := _PIVOT_ROOT.get(os.uname().machine)):
        raise OSError(0, f"pivot_root: not known for {os.uname().machine}")
    os.chdir(folder)
    call("syscall", ctypes.c_long(number), b".", b".", about="pivot_root")
    call("umount2", b".", _DETACH)


def give_up_mounting() -> None:
    """Keep the programs that follow, even root's, from changing mounts or opening files by handle."""
    for capability in (_CAP_SYS_ADMIN, _CAP_DAC_READ_SEARCH):
        call("prctl", _DROP_CAPABILITY, *map(ctypes.c_ulong, (capability, 0, 0, 0)))


def die_with_parent() -> None:
    call("prctl", _SET_DEATH_SIGNAL, *map(ctypes.c_ulong, (signal.SIGKILL, 0, 0, 0)))


def unshare_as_root(namespaces: int) -> bool:
    """Make namespaces without a user namespace. Return False unless this is the machine's own root."""
    with open("/proc/self/uid_map") as ids:
        is_outermost = ids.read().split() == ["0", "0", str(2**32 - 1)]
    return is_outermost and not _libc.unshare(namespaces)


def unshare_as_user(namespaces: int) -> None:
    """Make namespaces inside a new user namespace, in which this process keeps its ids.

    Only a process that stayed outside may map more ids than its own, so a child does it.
    """
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.close(writer)
            if os.read(reader, 1):
                _map_ids(os.getppid())
        except OSError as error:
            os._exit(error.errno or 1)
        os._exit(0)
    try:
        call("unshare", NEW_USERS | namespaces)
        os.write(writer, b".")
    except OSError as error:
        is_limit = error.errno == errno.ENOSPC
        why = "user.max_user_namespaces allows no more" if is_limit else "user namespaces are forbidden"
        raise OSError(error.errno, why) from None
    finally:
        os.close(writer)
        number = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if number:
        raise OSError(number, f"mapping the user's id: {os.strerror(number)}")


def become_nobody() -> None:
    """Go by the id of `nobody`, in a new user namespace. The rights to files stay those of this user."""
    ids = {"uid_map": os.geteuid(), "gid_map": os.getegid()}
    call("unshare", NEW_USERS)
    write("/proc/self/setgroups", "deny")
    for name, own in ids.items():
        write(f"/proc/self/{name}", f"{_NOBODY} {own} 1\n")


def _map_ids(pid: int) -> None:
    """Give the process the ids that it had. Root keeps all of them, and so its rights to others' files."""
    if os.geteuid():
        write(f"/proc/{pid}/setgroups", "deny")
    for name, own in (("uid_map", os.geteuid()), ("gid_map", os.getegid())):
        with open(f"/proc/self/{name}") as file:
            ranges = [(own, 1)] if os.geteuid() else [tuple(map(int, line.split()[::2])) for line in file]
        write(f"/proc/{pid}/{name}", "".join(f"{first} {first} {count}\n" for first, count in ranges))
