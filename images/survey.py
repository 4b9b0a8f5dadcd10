"""`survey.py [PROGRAM]` describes a user's image from inside, as JSON lines. Python 2.6 and later.

    {"source": name, "content": base64, "mode": ...}...    the Python files below the working folder
    {"store": path, "content": base64}...                  the files that hold trusted CAs
    {"about": {...}}

`survey.py --interpreter` describes only the Python that runs it, as one line, for `doctor`.

It changes nothing, and imports none of the image's packages.
"""

import base64
import json
import os
import sys

MYPY = False
if MYPY:
    from collections.abc import Iterator  # noqa: F401
    from typing import Any  # noqa: F401

MOST_SOURCE_BYTES = 64 * 1024 * 1024
MOST_BYTES_OF_A_FILE = 2 * 1024 * 1024
FEWEST_CERTIFICATES = 20  # fewer is a package's test data, or a CA that it pins on purpose

SYSTEM_STORES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/cert.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
)
STORE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
PACKAGE_FOLDERS = ("site-packages", "dist-packages")
NOT_SOURCE = PACKAGE_FOLDERS + ("__pycache__", "node_modules", ".git")
SYSTEM_FOLDERS = ["/proc", "/sys", "/dev", "/lib", "/bin", "/sbin", "/var/lib/dpkg"] + [
    "/usr/" + name for name in ("bin", "sbin", "lib", "lib64", "include", "share/doc", "share/zoneinfo")
]
HERE = os.path.dirname(os.path.abspath(__file__))


def send(**message):
    # type: (**Any) -> None
    data = ("\n" + json.dumps(message) + "\n").encode("ascii")
    while data:
        data = data[os.write(1, data) :]


def read(path, size=MOST_BYTES_OF_A_FILE):
    # type: (str, int) -> bytes
    """Return the file's start, or nothing unless it is a plain file that this user may read."""
    try:
        if not os.path.isfile(path):
            return b""
        with open(path, "rb") as file:
            return file.read(size)
    except EnvironmentError:
        return b""


def whole(path):
    # type: (str) -> bytes
    content = read(path)
    return content if len(content) < MOST_BYTES_OF_A_FILE else b""


def encoded(content):
    # type: (bytes) -> str
    return base64.b64encode(content).decode("ascii")


def packages():
    # type: () -> dict[str, str]
    """Return each package's version. Of two copies, the first on the path counts."""
    found = {}  # type: dict[str, str]
    for entry in sys.path[1:]:
        for name in sorted(os.listdir(entry)) if os.path.isdir(entry) and os.access(entry, os.R_OK) else []:
            if name.endswith((".dist-info", ".egg-info", "EGG-INFO")):
                path = os.path.join(entry, name)
                text = read(path + "/METADATA", 4096) or read(path + "/PKG-INFO", 4096) or read(path, 4096)
                lines = text.decode("ascii", "ignore").splitlines()
                fields = dict(line.split(": ", 1) for line in reversed(lines) if ": " in line)
                if "Name" in fields and "Version" in fields:
                    found.setdefault(fields["Name"].strip(), fields["Version"].strip())
    return found


def site_packages():
    # type: () -> str | None
    """Return a folder whose .pth files this Python reads even under -I."""
    import site

    # Python 2.6 and the old virtualenv lack the function.
    folders = getattr(site, "getsitepackages", list)() + [os.path.dirname(os.__file__) + "/site-packages"]
    return next((os.path.realpath(folder) for folder in folders if os.path.isdir(folder)), None)


def is_python(path):
    # type: (str) -> bool
    if path.endswith(".py"):
        return True
    first_line = read(path, 100).split(b"\n")[0] if "." not in os.path.basename(path) else b""
    return first_line.startswith(b"#!") and b"python" in first_line


def source_files():
    # type: () -> Iterator[str]
    skipped = SYSTEM_FOLDERS + [HERE, os.path.dirname(os.__file__)]
    for parent, folders, names in os.walk(os.getcwd()):
        if ("pyvenv.cfg" in names or "conda-meta" in folders) and parent != os.getcwd():
            del folders[:], names[:]
        folders[:] = sorted(
            name for name in folders if name not in NOT_SOURCE and os.path.join(parent, name) not in skipped
        )
        for name in sorted(names):
            if is_python(os.path.join(parent, name)):
                yield os.path.join(parent, name)


def send_source():
    # type: () -> bool
    """Send the Python files below the working folder. Return whether they all fitted."""
    size = 0
    for path in source_files():
        content = whole(path)
        size += len(content)
        if size > MOST_SOURCE_BYTES:
            return False
        if content:
            send(source=os.path.relpath(path), content=encoded(content), mode=os.stat(path).st_mode & 0o777)
    return True


def packages_stores():
    # type: () -> Iterator[str]
    """Yield certifi's bundle, and every copy of it that a package brings."""
    for entry in sys.path[1:]:
        is_known = entry.endswith(PACKAGE_FOLDERS) or os.path.isdir(os.path.join(entry, "certifi"))
        for parent, _, names in os.walk(entry) if is_known else []:
            for name in names:
                if name.endswith((".pem", ".crt", "certs.txt")):
                    path = os.path.join(parent, name)
                    if name == "cacert.pem" or whole(path).count(b"BEGIN CERTIFICATE") >= FEWEST_CERTIFICATES:
                        yield path


def default_paths():
    # type: () -> list[str]
    """Return the file and the folder in which this Python's OpenSSL looks for CAs."""
    try:
        paths = __import__("ssl").get_default_verify_paths()
    except (ImportError, AttributeError):
        return [SYSTEM_STORES[0], os.path.dirname(SYSTEM_STORES[0])]
    return [
        os.environ.get(paths.openssl_cafile_env) or paths.openssl_cafile,
        os.environ.get(paths.openssl_capath_env) or paths.openssl_capath,
    ]


def is_program(name):
    # type: (str) -> bool
    folders = [""] if os.sep in name else os.environ.get("PATH", "").split(os.pathsep)
    paths = [os.path.join(folder, name) for folder in folders]
    return any(os.path.isfile(path) and os.access(path, os.X_OK) for path in paths)


def describe_interpreter():
    # type: () -> None
    import pkgutil

    try:
        openssl = __import__("ssl").OPENSSL_VERSION
    except (ImportError, AttributeError):
        openssl = None
    path = sys.path[1:]
    modules = [module[1] for module in pkgutil.iter_modules(path)]
    send(python=sys.version.split()[0], openssl=openssl, path=path, modules=modules, site=site_packages())


def describe_image():
    # type: () -> None
    has_all_source = send_source()
    default_file, default_folders = default_paths()
    named = [path for name in STORE_VARIABLES for path in os.environ.get(name, "").split(os.pathsep) if path]
    named += default_folders.split(os.pathsep)
    stores = [default_file] + list(SYSTEM_STORES) + named + list(packages_stores())
    for path in sorted(set(map(os.path.realpath, stores))):
        if whole(path):
            send(store=path, content=encoded(whole(path)))
    has_store = os.path.isfile(default_file) or any(
        os.path.isdir(folder) and any(name.endswith(".0") for name in os.listdir(folder))
        for folder in default_folders.split(os.pathsep)
    )
    send(
        about={
            "python": sys.version.split()[0],
            "packages": packages(),
            "site_packages": site_packages(),
            "user": [os.getuid(), os.getgid()],
            "folder": os.getcwd(),
            "home": os.environ.get("HOME", "/"),
            "has_all_source": has_all_source,
            "has_program": all(map(is_program, sys.argv[1:])),
            "store_folders": sorted(set(os.path.realpath(path) for path in named if os.path.isdir(path))),
            "missing_store": None if has_store else os.path.realpath(default_file),
        }
    )


if __name__ == "__main__":
    (describe_interpreter if sys.argv[1:] == ["--interpreter"] else describe_image)()
