"""Mounts overlays: folders whose content is the host's, and whose writes go to a throwaway layer."""

import contextlib
import os
import stat
from collections.abc import Iterator

from tlslab.backends.local.namespaces import syscalls

LOWER_LINK = ".lower"
"""Ends the name of the link, beside each layer, to the folder that it covers."""


class Layers:
    """A folder that holds the throwaway layers of one run."""

    def __init__(self, folder: str, is_root: bool) -> None:
        """Check that overlays work. `is_root` means no user namespace, so one can also rename folders."""
        self._folder = folder
        self._is_root = is_root
        self._count = 0
        try:
            self.mount(self.new_folder(), self.new_folder())
        except OSError:  # its file system cannot hold a layer, as in a container or on NFS
            syscalls.mount("tmpfs", folder)
            self.mount(self.new_folder(), self.new_folder())

    def new_folder(self) -> str:
        self._count += 1
        os.mkdir(path := f"{self._folder}/{self._count}")
        return path

    def mount(self, lower: str, target: str, upper: str | None = None, flags: int = 0) -> None:
        """Show `lower` at `target`, below the content of `upper`, which takes all writes."""
        upper = upper or self.new_folder()
        copy_rights(lower, upper)
        # With `volatile`, neither fsync nor the unmount waits for the disk.
        options = "volatile,index=off," + ("redirect_dir=on" if self._is_root else "userxattr")
        with _short_name(lower) as low, _short_name(upper) as up, _short_name(self.new_folder()) as work:
            options += f",lowerdir={low},upperdir={up},workdir={work}"
            syscalls.mount("overlay", target, flags | syscalls.NO_DEVICES, options)
        os.symlink(lower, upper + LOWER_LINK)


def copy_rights(source: str, copy: str) -> None:
    """Give a copy the owner and the mode of its source, or else this user and the same rights."""
    status = os.stat(source)
    mode = stat.S_IMODE(status.st_mode)
    try:
        os.chown(copy, status.st_uid, status.st_gid)
    except OSError:
        mode |= stat.S_IRWXU if os.path.isdir(copy) else stat.S_IRUSR
    os.chmod(copy, mode)


@contextlib.contextmanager
def _short_name(folder: str) -> Iterator[str]:
    """Give a folder a name without the commas and colons that a mount's options cannot hold."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}"
    finally:
        os.close(descriptor)
