"""Builds the file system of a sealed run: it reads as the host's, and no write in it reaches the host.

Each of the host's file systems gets an overlay. A socket or a pipe that is seen through one is another
file to the kernel, so it leads to no process of the host's. Nothing is copied until it is written.
"""

import contextlib
import os
import re
import stat
from collections.abc import Collection, Iterable

from tlslab.backends.local.namespaces import syscalls
from tlslab.backends.local.namespaces.overlays import Layers, copy_rights

_MADE_ANEW = ("/proc", "/sys", "/dev")
_NOT_FILES = ("autofs", "nsfs", "proc", "sysfs", "devtmpfs", "rpc_pipefs")
_OF_CONTAINERS = re.compile(r"/(var/lib|run)/(docker|containerd|containers|kubelet|netns)(/|$)")
"""Folders with a mount for each running container, which would make every run slower."""
_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {"fd": "/proc/self/fd", "ptmx": "pts/ptmx"} | {
    name: f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}
_KERNEL_SETTINGS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi")
_LARGEST_COPY = 256 * 1024
_MOST_COPIED = 8 * 1024 * 1024
_UNPRIVILEGED = syscalls.NO_SETUID | syscalls.NO_DEVICES | syscalls.NO_PROGRAMS


def is_below(path: str, folder: str) -> bool:
    return path != folder and path.startswith(folder.rstrip("/") + "/")


def mount_points() -> dict[str, str]:
    """Return the kind of file system at each mount point."""
    with open("/proc/self/mountinfo", "rb") as table:
        rows = [line.split(b" ") for line in table]
    return {_unescaped(row[4]): row[row.index(b"-") + 1].decode() for row in rows}


def _has_no_link_above(path: str) -> bool:
    """Reject a mount point that a later mount hides behind a link, which could lead out of the seal."""
    return os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)


def _unescaped(path: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), path))


class SealedRoot:
    def __init__(self, layers: Layers, mounts: dict[str, str], written: Iterable[str]) -> None:
        """Lay the overlays out. `mounts` are the host's, and `written` are folders that runs write in."""
        self._layers = layers
        self._mounts = mounts
        self._written = [path for path in written if os.path.isdir(path)]
        self._copied = 0
        self._root = layers.new_folder()
        syscalls.mount("tmpfs", self._root, options="mode=755")
        self._show_folder("/")
        self._make_devices()

    def place_of(self, path: str) -> str:
        """Return where a folder of the host is shown, until `enter`."""
        return self._root + os.path.realpath(path)

    def enter(self, own: str, hidden: Collection[str]) -> None:
        """Make it the root, with `hidden` empty and `own` shared with the host.

        Only a process of the new process namespace can mount its /proc.
        """
        root = self._root
        syscalls.bind(root, root)  # a mount from before the user namespace cannot become the root
        syscalls.mount("proc", f"{root}/proc", _UNPRIVILEGED)
        for path in filter(os.path.exists, (f"{root}/proc/{name}" for name in _KERNEL_SETTINGS)):
            syscalls.bind(path, path)
            syscalls.make_read_only(path)
        syscalls.bind("/sys", f"{root}/sys")
        for path in ("/sys", *(point for point in self._mounts if is_below(point, "/sys"))):
            if self._mounts.get(path) != "autofs":
                with contextlib.suppress(FileNotFoundError, PermissionError):  # nor can the run reach it
                    syscalls.make_read_only(root + path)
        for folder in hidden:
            if os.path.isdir(root + folder):
                syscalls.mount("tmpfs", root + folder)
        os.makedirs(root + own, exist_ok=True)
        syscalls.bind(own, root + own)
        syscalls.change_root(root)
        os.chdir(own)

    def _show(self, path: str) -> None:
        """Show a file or a folder of the host. One that cannot be shown safely is absent or empty."""
        if path in _MADE_ANEW or self._mounts.get(path) in _NOT_FILES or _OF_CONTAINERS.match(path):
            with contextlib.suppress(OSError):
                os.mkdir(self._root + path)
            return
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            if stat.S_ISLNK(status.st_mode):
                os.symlink(os.readlink(path), self._root + path)
            elif stat.S_ISDIR(status.st_mode):
                os.makedirs(self._root + path, exist_ok=True)
                self._show_folder(path)
            elif stat.S_ISREG(status.st_mode):
                self._show_file(path, status)

    def _show_folder(self, path: str) -> None:
        inner = [point for point in self._mounts if is_below(point, path)]
        try:
            flags = os.statvfs(path).f_flag & syscalls.READ_ONLY
            self._layers.mount(path, self._root + path, self._upper_for(path), flags)
        except OSError:
            if not inner:
                raise
            # In a user namespace, a folder that holds mounts can have no overlay. Its entries can.
            copy_rights(path, self._root + path)
            parts = [os.path.join(path, name) for name in os.listdir(path)]
        else:
            nearest = (point for point in inner if not any(is_below(point, other) for other in inner))
            parts = list(filter(_has_no_link_above, nearest))
        for part in parts:
            self._show(part)

    def _upper_for(self, path: str) -> str:
        """Make a layer that has the written folders already.

        In a user namespace the kernel cannot copy up a folder of another owner, such as /var/tmp.
        """
        upper = self._layers.new_folder()
        for folder in self._written:
            names = os.path.relpath(folder, path).split("/") if is_below(folder, path) else []
            for depth in range(1, len(names) + 1):
                with contextlib.suppress(OSError):
                    os.mkdir(os.path.join(upper, *names[:depth]))
                    copy_rights(os.path.join(path, *names[:depth]), os.path.join(upper, *names[:depth]))
        return upper

    def _show_file(self, path: str, status: os.stat_result) -> None:
        """Copy a small file that no overlay covers. A large one is shown read-only."""
        copy = self._root + path
        is_small = status.st_size <= min(_LARGEST_COPY, _MOST_COPIED - self._copied)
        with open(path, "rb") as source, open(copy, "wb") as target:
            self._copied += target.write(source.read() if is_small else b"")
        if is_small:
            copy_rights(path, copy)
            os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
        else:
            _bind_read_only(path, copy)

    def _make_devices(self) -> None:
        """Give the run the harmless devices alone, with terminals of its own."""
        devices = f"{self._root}/dev"
        syscalls.mount("tmpfs", devices, syscalls.NO_SETUID, "mode=755")
        for name in _DEVICES:
            if os.path.exists(f"/dev/{name}"):
                syscalls.write(f"{devices}/{name}", "")
                _bind_read_only(f"/dev/{name}", f"{devices}/{name}")
        for name, target in _DEVICE_LINKS.items():
            os.symlink(target, f"{devices}/{name}")
        os.mkdir(f"{devices}/pts")
        syscalls.mount("devpts", f"{devices}/pts", syscalls.NO_SETUID, "newinstance,ptmxmode=0666")
        self._show("/dev/shm")


def _bind_read_only(source: str, target: str) -> None:
    syscalls.bind(source, target)
    try:
        syscalls.make_read_only(target)
    except OSError as error:  # the host's file is writable here now, so the run must not start
        raise syscalls.Unsafe(error.strerror) from None
