"""`survey.py` describes a user's image from inside, as JSON lines. Python 2.6 and later.

    {"source": name, "content": base64, "mode": ...}...    the Python files below the working folder
    {"store": path, "content": base64}...                  the files that hold trusted CAs
    {"about": {...}}

The file `plan` beside it may give, as JSON: a `program` to look for; a service's `entrypoint` and `command`;
the paths that are `mounted`, and those `named` in its command, for source outside the working folder; and
`without_source`.

`survey.py --interpreter` describes only the Python that runs it, as one line, for `doctor`.

It changes nothing, and imports none of the image's packages.
"""

import base64
import json
import os
import re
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


def source_files(top):
    # type: (str) -> Iterator[str]
    skipped = SYSTEM_FOLDERS + [HERE, os.path.dirname(os.__file__)]
    for parent, folders, names in os.walk(top):
        if ("pyvenv.cfg" in names or "conda-meta" in folders) and parent != top:
            del folders[:], names[:]
        folders[:] = sorted(
            name for name in folders if name not in NOT_SOURCE and os.path.join(parent, name) not in skipped
        )
        for name in sorted(names):
            if is_python(os.path.join(parent, name)):
                yield os.path.join(parent, name)


def is_within(path, folder):
    # type: (str, str) -> bool
    return (path + "/").startswith(folder.rstrip("/") + "/")


def all_source(plan):
    # type: (Any) -> list[str]
    """Return the Python files below the working folder, and the mounted ones that the service can import."""
    named = [
        os.path.abspath(path) for path in plan.get("named", []) if os.path.isdir(path) or is_python(path)
    ]
    places = [path if os.path.isdir(path) else os.path.dirname(path) for path in named]
    places += [path for path in sys.path[1:] if not path.endswith(PACKAGE_FOLDERS)]
    found = set(source_files(os.getcwd()))
    for mounted in map(native, plan.get("mounted", [])):
        for place in map(os.path.abspath, map(native, places)):
            if is_within(place, mounted) or is_within(mounted, place):
                top = max(place, mounted, key=len)
                is_package = any("/%s/" % name in top for name in PACKAGE_FOLDERS)
                if not is_package:
                    found.update(filter(is_python, [top]) if os.path.isfile(top) else source_files(top))
    return sorted(found)


def native(text):
    # type: (Any) -> Any
    return text if isinstance(text, str) else text.encode("utf-8")


def send_source(paths, folder):
    # type: (list[str], str) -> bool
    """Send the files, by their names in the folder. Return whether they all fitted."""
    size = 0
    for path in paths:
        content = whole(path)
        size += len(content)
        if size > MOST_SOURCE_BYTES:
            return False
        if content:
            send(
                source=path[len(folder.rstrip("/")) + 1 :],
                content=encoded(content),
                mode=os.stat(path).st_mode & 0o777,
            )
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


def program_named(name):
    # type: (str) -> str | None
    folders = [""] if os.sep in name else os.environ.get("PATH", "").split(os.pathsep)
    paths = [os.path.join(folder, name) for folder in folders]
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def wraps(entrypoint, command):
    # type: (list[str], list[str]) -> bool
    """Check for an entry point that ends by running its arguments, which must be a program themselves."""
    if not (entrypoint and command and program_named(command[0])):
        return False
    if re.match(r"(python|pypy)[\d.]*$|(ba|da|a|z)?sh$|-\w+$", os.path.basename(entrypoint[-1])):
        return False  # the command is that interpreter's script, or that option's value
    script = read(program_named(entrypoint[-1]) or entrypoint[-1])
    is_script = script.startswith(b"#!") or entrypoint[-1].endswith(".sh")
    return not is_script or bool(re.search(r"\$\{?[@*]|\bos\.exec".encode("ascii"), script))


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
    plan = json.loads(read(HERE + "/plan").decode("ascii"))
    paths = [] if plan.get("without_source") else all_source(plan)
    folder = os.getcwd()
    while not all(is_within(path, folder) for path in paths):
        folder = os.path.dirname(folder)
    has_all_source = send_source(paths, folder)
    default_file, default_folders = default_paths()
    named = [path for name in STORE_VARIABLES for path in os.environ.get(name, "").split(os.pathsep) if path]
    named += default_folders.split(os.pathsep)
    stores = [default_file] + list(SYSTEM_STORES) + named + list(packages_stores())
    for path in sorted(set(map(os.path.realpath, stores))):
        if whole(path):
            send(store=path, content=encoded(whole(path)))
    has_store = os.path.isfile(default_file) or any(
        os.path.isdir(each) and any(name.endswith(".0") for name in os.listdir(each))
        for each in default_folders.split(os.pathsep)
    )
    send(
        about={
            "python": sys.version.split()[0],
            "packages": packages(),
            "site_packages": site_packages(),
            "user": [os.getuid(), os.getgid()],
            "cwd": os.getcwd(),
            "folder": folder,
            "home": os.environ.get("HOME", "/"),
            "has_all_source": has_all_source,
            "has_program": not plan.get("program") or bool(program_named(plan["program"])),
            "entrypoint_wraps": wraps(plan.get("entrypoint"), plan.get("command")),
            "store_folders": sorted(set(os.path.realpath(path) for path in named if os.path.isdir(path))),
            "missing_store": None if has_store else os.path.realpath(default_file),
        }
    )


if __name__ == "__main__":
    (describe_interpreter if sys.argv[1:] == ["--interpreter"] else describe_image)()
