"""The build steps that need the target interpreter. Python 2.6 and later; always offline.

prepare.py stdlib        compile the standard library
prepare.py packages DIR  for each DIR/NAME: install `source`, if present, into `tree`, then
                         compile `tree`. A failed install leaves its output in DIR/NAME/failed.
prepare.py remove LIST COMMAND...
                         remove the files in LIST and the folders that this empties, then run COMMAND
"""

import compileall
import os
import py_compile
import re
import shutil
import subprocess
import sys
import warnings

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

SITE = "lib/python%d.%d/site-packages" % sys.version_info[:2]

# Runs setup.py as pip does: with setuptools imported first, so that distutils projects gain its options.
SETUP = """
import os, sys, setuptools, setuptools.dist
setuptools.dist.Distribution.fetch_build_eggs = lambda self, requires: []
sys.argv[0] = __file__ = os.path.abspath("setup.py")
source = open(__file__, "rb").read() if os.path.exists(__file__) else b"setuptools.setup()"
exec(compile(source.replace(b"\\r\\n", b"\\n") + b"\\n", __file__, "exec"))
"""


def compile_tree(folder, skip):
    # type: (str, str) -> None
    """A file that does not compile is left alone: it is for another Python."""
    pattern = re.compile("^%s(/.*)?/(%s)/" % (re.escape(folder), skip))
    compileall.compile_dir(folder, maxlevels=50, rx=pattern, quiet=2)


def replace_stale_bytecode():
    # type: () -> None
    """Python 2 rewrites a .pyc in place, which would change every hard link to it."""
    original = py_compile.compile  # type: Any

    def unlink_first(path, *args, **kwargs):
        # type: (str, *Any, **Any) -> Any
        if os.path.exists(path + "c"):
            os.unlink(path + "c")
        return original(path, *args, **kwargs)

    setattr(py_compile, "compile", unlink_first)  # noqa: B010


def install(job, builder):
    # type: (str, str) -> bool
    tree = os.path.join(job, "tree")
    # No compiler on either backend, so that a package with optional speed-ups comes out the same.
    variables = dict(os.environ, PYTHONPATH=builder, PATH=os.path.dirname(sys.executable))
    variables.update(CC="no-compiler", CXX="no-compiler", LDSHARED="no-compiler")
    log = os.path.join(job, "failed")
    with open(log, "wb") as output:
        status = subprocess.call(
            [
                sys.executable,
                "-c",
                SETUP,
                "install",
                "--single-version-externally-managed",
                "--no-compile",
                "--root=" + tree,
                "--prefix=/",
                "--install-lib=/" + SITE,
                "--install-scripts=/bin",
            ],
            cwd=os.path.join(job, "source"),
            env=variables,
            stdout=output,
            stderr=output,
        )
    shutil.rmtree(os.path.join(job, "source"))
    if status == 0:
        os.unlink(log)
    return status == 0


def remove(listing):
    # type: (str) -> None
    """An empty folder must go too, since Python 3 would import it as a package."""
    with open(listing, "rb") as file:
        paths = file.read().split(b"\0")
    for path in paths:
        os.unlink(path)
        folder = os.path.dirname(path)
        while not os.listdir(folder) and not folder.endswith(b"/site-packages"):
            os.rmdir(folder)
            folder = os.path.dirname(folder)


def main():
    # type: () -> None
    if sys.argv[1] == "remove":
        remove(sys.argv[2])
        os.execvp(sys.argv[3], sys.argv[3:])
    warnings.simplefilter("ignore")
    if sys.version_info[0] == 2:
        replace_stale_bytecode()
    if sys.argv[1] == "stdlib":
        compile_tree(os.path.dirname(os.__file__), "tests?|idlelib|lib2to3|turtledemo|pydoc_data")
        return
    root = os.path.abspath(sys.argv[2])
    builder = os.path.join(os.path.dirname(root), "builder", SITE)
    for name in sorted(os.listdir(root)):
        job = os.path.join(root, name)
        if not os.path.isdir(os.path.join(job, "source")) or install(job, builder):
            compile_tree(os.path.join(job, "tree"), "tests?")


if __name__ == "__main__":
    main()
