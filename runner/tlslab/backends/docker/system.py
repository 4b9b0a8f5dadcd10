"""Lays out the base image's system files: glibc, locales, time zones, a shell and its tools."""

import posixpath
import shutil
from pathlib import Path

from tlslab.backends.backend import Files
from tlslab.backends.docker.base_images import BASE_LOCK
from tlslab.backends.docker.locales import utf8_locales
from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES
from tlslab.base.text import digest
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import read_lock

PATH = "/opt/env/bin:/usr/bin:/bin"

# The tools keep their libraries to themselves, so their OpenSSL is never the environment's.
_TOOLS = "opt/tools"
_LINKS = {
    **dict.fromkeys(("bin", "usr/bin"), f"/{_TOOLS}/bin"),
    f"{_TOOLS}/bin/sh": f"/{_TOOLS}/bin/bash",
    "lib64/libcrypt.so.1": f"/{_TOOLS}/lib/libcrypt.so.1",
    "etc/localtime": "/usr/share/zoneinfo/Etc/UTC",
    # A sandbox writes its store here, with the lab's CA in it.
    **dict.fromkeys(
        ("etc/ssl/certs/ca-certificates.crt", "etc/ssl/cert.pem", "etc/pki/tls/certs/ca-bundle.crt"),
        "/lab/store.pem",
    ),
    # A container is reused only if its /tmp is unchanged, which so covers these too.
    **dict.fromkeys(("var/tmp", "var/log", "var/run"), "/tmp"),
}
_FROM_SYSROOT = {
    "sbin/ldconfig": "sbin/ldconfig",
    "usr/lib64/gconv": "usr/lib64/gconv",
    "usr/lib/locale/C.utf8": "usr/lib64/locale/C.utf8",
    **{f"{_TOOLS}/bin/{name}": f"usr/bin/{name}" for name in ("getconf", "getent", "iconv", "ldd", "locale")},
}
_FROM_PREFIX = {
    **{f"{_TOOLS}/{name}": name for name in ("bin", "lib")},
    "usr/share/zoneinfo": "share/zoneinfo",
}
# No program that is kept loads the libraries, and the programs came only with a library that is needed.
_UNUSED = (
    *("lib/*.a", "lib/*.o", "lib/bash", "lib/cmake", "lib/krb5", "lib/pkgconfig", "lib/terminfo"),
    *("lib/libstdc++*", "lib/libgomp*", "lib/libitm*", "lib/libquadmath*", "lib/libpcre2-[13]*"),
    *("bin/*-config", "bin/nghttp*", "bin/h2load", "bin/pzstd", "bin/k[!i]*", "bin/kinit"),
    *("bin/pcre2*", "bin/*client", "bin/*.cfg"),
)
_TERMINALS = ("ansi", "dumb", "linux", "screen*", "tmux*", "vt100", "vt220", "xterm", "xterm-*color")
_HOSTNAME = "#!/bin/sh\nexec uname -n\n"


def own_files() -> Files:
    """Return the lab's own files of every image: /etc, and the folders that a run may write to."""
    etc = {f"etc/{path.name}": path.read_bytes() for path in sorted((IMAGES / "etc").iterdir())}
    return etc | {f"{folder}/.keep": b"" for folder in ("tmp", "home/lab", "lab", "ca")}


def key() -> str:
    layout = _LINKS, _FROM_SYSROOT, _FROM_PREFIX, _UNUSED, _TERMINALS, _HOSTNAME
    return digest(read_lock(BASE_LOCK).id, layout)[:16]


def locked_files(downloads: Downloads) -> Files:
    """Return the files that come from the base's lock."""
    return {path.name: path for path in sorted(_root(downloads).iterdir())}


def has_program(downloads: Downloads, name: str) -> bool:
    return (_root(downloads) / _TOOLS / "bin" / name).exists()


def _root(downloads: Downloads) -> Path:
    def make(folder: Path) -> None:
        prefix = downloads.cache.scratch()
        conda.install(downloads, read_lock(BASE_LOCK).conda, prefix)
        conda.remove_matching(prefix, _UNUSED)
        _lay_out(prefix, folder / "root")
        remove_tree(prefix)

    return downloads.cache.built("bases", key(), make) / "root"


def _lay_out(prefix: Path, root: Path) -> None:
    def place(name: str) -> Path:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        return root / name

    for terminal in (path for name in _TERMINALS for path in prefix.glob(f"share/terminfo/*/{name}")):
        shutil.copy(terminal, place(f"opt/env/share/terminfo/{terminal.parent.name}/{terminal.name}"))
    sysroot = next(prefix.glob("*/sysroot"))
    sources = {name: prefix / source for name, source in _FROM_PREFIX.items()}
    sources |= {name: sysroot / source for name, source in _FROM_SYSROOT.items()}
    sources |= {f"lib64/{path.name}": path for path in sysroot.glob("lib64/*.so*")}
    for name, source in sources.items():
        shutil.move(source, place(name))
    for name, target in _LINKS.items():
        place(name).unlink(missing_ok=True)
        # Relative, so that none leads out of the cache.
        place(name).symlink_to(posixpath.relpath(target, posixpath.dirname(f"/{name}")))
    every_locale = (sysroot / "usr/lib64/locale/locale-archive.tmpl").read_bytes()
    place("usr/lib/locale/locale-archive").write_bytes(utf8_locales(every_locale))
    hostname = place(f"{_TOOLS}/bin/hostname")
    hostname.write_text(_HOSTNAME)
    hostname.chmod(0o755)
