"""Builds one source release into a wheel, with the target interpreter. Python 2.6 and later; always offline.

`build_wheel.py DIR [COMPILERS]` does the job in each folder of DIR.
A job has `source`, `requires` (a prefix with the build's Python packages) and `plan.json`, and
`git` if the source is a checkout. The build leaves `out`: `log`, and the wheel with `links.json` if it
succeeded. If it lacked something that the runner can supply, `needs-compiler` or `requires` says so.
"""

import glob
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import prepare

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

TRIPLET = "x86_64-conda-linux-gnu-"
INSTALLED_AT = b"/opt/env"

HOOKS = """
import importlib, json, os, sys
out, plan = sys.argv.pop(1), json.loads(sys.argv.pop(1))
sys.path[:1] = [os.path.abspath(path) for path in plan["backend_path"]]
module, _, names = plan["backend"].partition(":")
backend = importlib.import_module(module)
for name in filter(None, names.split(".")):
    backend = getattr(backend, name)
requires = getattr(backend, "get_requires_for_build_wheel", list)()
if set(requires) - set(plan["requires"]):
    with open(os.path.join(out, "requires"), "w") as file:
        file.write("\\n".join(requires))
    sys.exit(1)
backend.build_wheel(out)
"""

# The host's own headers and libraries are left out, so that both backends build the same thing.
# -fcommon and -Wno-error accept what the compilers of an old release's day accepted.
# Without "new dtags", a module also searches where its interpreter does: the environment's lib.
COMPILER = """#!/bin/sh
[ "$*" = -v ] && exec %(real)s -v
for word; do
    shift
    case $word in
    -I/usr/include* | -I/usr/local/include* | -L/lib* | -L/usr/lib* | -L/usr/local/lib*) ;;
    *) set -- "$@" "$word" ;;
    esac
done
exec %(real)s -fcommon "$@" -isystem "$BUILD_PREFIX/include" -L"$BUILD_PREFIX/lib" -g0 -Wno-error \\
    -Wl,--disable-new-dtags -Wl,-rpath,'$ORIGIN/../lib' -Wl,-rpath,"$BUILD_PREFIX/lib" $TLSLAB_CFLAGS
"""


def relocate(paths, prefix):
    # type: (list[str], str) -> None
    """Rewrite text files that name /opt/env. Each becomes a new file, since it may be a hard link."""
    for path in paths:
        if os.path.isfile(path) and not os.path.islink(path):
            with open(path, "rb") as file:
                text = file.read()
            if INSTALLED_AT in text and b"\0" not in text:
                prepare.write_program(path, text.replace(INSTALLED_AT, prepare.as_bytes(prefix)))


def with_compilers(tools, compilers, flags):
    # type: (str, str, str) -> dict[str, str]
    """Put the compilers in the folder `tools` under their usual names, and return the build's variables."""
    prefix = sys.prefix
    pythons_own = ["lib/python*/_sysconfigdata*.py", "lib/python*/config*/Makefile"]
    for pattern in ["bin/*config", "lib/pkgconfig/*"] + pythons_own:
        relocate(glob.glob(os.path.join(prefix, pattern)), prefix)
    os.mkdir(tools)
    for name, real in (("cc", "gcc"), ("gcc", "gcc"), ("c++", "g++"), ("g++", "g++")):
        script = COMPILER % {"real": TRIPLET + real}
        prepare.write_program(os.path.join(tools, name), script.encode("ascii"))
    return {
        "PATH": os.pathsep.join([tools, os.path.join(prefix, "bin"), os.path.join(compilers, "bin")]),
        "CC": "gcc",
        "CXX": "g++",
        "AR": "ar",
        "LDSHARED": "gcc -pthread -shared",
        "LDCXXSHARED": "g++ -pthread -shared",
        "PKG_CONFIG_LIBDIR": "%s/lib/pkgconfig:%s/share/pkgconfig" % (prefix, prefix),
        "BUILD_PREFIX": prefix,
        "TLSLAB_CFLAGS": flags,
    }


def needed_by(path, compilers):
    # type: (str, str) -> list[str]
    """List the shared libraries that a file names, if it is a program or a library."""
    with open(path, "rb") as file:
        if file.read(4) != b"\x7fELF":
            return []
    command = [os.path.join(compilers, "bin", "readelf"), "--dynamic", path]
    listing = subprocess.Popen(command, stdout=subprocess.PIPE).communicate()[0]
    return re.findall(r"\(NEEDED\).*\[(.*)\]", listing.decode("utf-8", "replace"))


def links_of(wheel, scratch, compilers):
    # type: (str, str, str) -> list[str]
    """List every library that the wheel loads, directly or not, but for its own and glibc's."""
    zipfile.ZipFile(wheel).extractall(scratch)
    files = [os.path.join(parent, name) for parent, _, names in os.walk(scratch) for name in names]
    own = set(map(os.path.basename, files))
    found = []  # type: list[str]
    for path in files:
        for name in needed_by(path, compilers):
            supplied = os.path.join(sys.prefix, "lib", name)
            in_glibc = os.path.join(compilers, TRIPLET[:-1], "sysroot", "lib64", name)
            if name in own or name in found:
                continue
            if os.path.exists(supplied):
                files.append(supplied)
            if os.path.exists(supplied) or not os.path.exists(in_glibc):
                found.append(name)
    return found


def build(job, compilers):
    # type: (str, Any) -> None
    out, requires, tools = (os.path.join(job, name) for name in ("out", "requires", "tools"))
    with open(os.path.join(job, "plan.json")) as file:
        plan = json.load(file)
    for name in ("out", "home"):
        os.mkdir(os.path.join(job, name))
    relocate(glob.glob(os.path.join(requires, "bin", "*")), sys.prefix)
    variables = dict(os.environ, HOME=os.path.join(job, "home"), TMPDIR=os.path.join(job, "home"))
    variables.update(PYTHONPATH=os.path.join(requires, prepare.SITE), PYTHONDONTWRITEBYTECODE="1")
    if compilers:
        variables.update(with_compilers(tools, compilers, str(plan["flags"])))
    else:
        variables.update(prepare.without_compilers(tools, out))
    variables["PATH"] = os.path.join(requires, "bin") + os.pathsep + variables["PATH"]
    if os.path.isdir(os.path.join(job, "git")):
        variables["PATH"] += os.pathsep + os.path.join(job, "git", "bin")
        with open(os.path.join(job, "home", ".gitconfig"), "w") as file:
            file.write("[safe]\ndirectory = *\n")  # a container's files may be another user's

    if plan["backend"]:
        words = [HOOKS, out, json.dumps(plan)]
    else:
        words = [prepare.SETUP, out, json.dumps(plan["requires"]), "bdist_wheel", "--dist-dir", out]
    project = os.path.join(job, "source", plan["subdirectory"])
    has_failed = prepare.run_python(words, project, variables, out)
    for wheel in [] if has_failed else glob.glob(os.path.join(out, "*.whl")):
        links = links_of(wheel, os.path.join(job, "home", "wheel"), compilers) if compilers else []
        with open(os.path.join(out, "links.json"), "w") as file:
            json.dump(links, file)
    for name in ("source", "requires", "tools", "home", "git"):
        shutil.rmtree(os.path.join(job, name), ignore_errors=True)


if __name__ == "__main__":
    for name in os.listdir(sys.argv[1]):
        build(os.path.abspath(os.path.join(sys.argv[1], name)), sys.argv[2] if sys.argv[2:] else None)
