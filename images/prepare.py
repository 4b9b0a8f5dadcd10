"""The build steps that need the target interpreter. Python 2.6 and later; always offline.

prepare.py stdlib        compile the standard library
prepare.py packages DIR  for each DIR/NAME: install `source`, if present, into `tree`, then compile
                         `tree`. `builder` names the folder in DIR/../builders with its setuptools.
                         An install leaves `out` as build_wheel.py does, with `installed` in it if
                         it succeeded.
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
# It notes in the folder `out` what the build asks for, and stops early where that is known to be lacking.
SETUP = """
def begin():
    import json, os, sys, setuptools.dist
    out, supplied = sys.argv.pop(1), json.loads(sys.argv.pop(1))
    run_commands = setuptools.dist.Distribution.run_commands

    def fetch_build_eggs(self, requires):
        lines = requires.splitlines() if hasattr(requires, "splitlines") else [str(r) for r in requires]
        with open(os.path.join(out, "requires"), "a") as file:
            file.write("".join(line + "\\n" for line in lines))
        if supplied is not None and set(filter(None, (line.strip() for line in lines))) - set(supplied):
            os._exit(1)
        return []

    def run_unless_compiled(self):
        if self.ext_modules and os.environ.get("CC") == "no-compiler":
            open(os.path.join(out, "needs-compiler"), "w").close()
            os._exit(1)
        return run_commands(self)

    setuptools.dist.Distribution.fetch_build_eggs = fetch_build_eggs
    setuptools.dist.Distribution.run_commands = run_unless_compiled

import os, sys, setuptools
begin()
del begin
sys.argv[0] = __file__ = os.path.abspath("setup.py")
source = open(__file__, "rb").read() if os.path.exists(__file__) else b"setuptools.setup()"
exec(compile(source.replace(b"\\r\\n", b"\\n") + b"\\n", __file__, "exec"))
"""

# Stands in for each compiler, so that a build which can do without one still shows that it would use one.
NO_COMPILER = """#!%s -S
import os, sys
open(os.path.join(os.environ["BUILD_OUT"], "needs-compiler"), "w").close()
sys.exit(1)
"""


def compile_tree(folder, skip):
    # type: (str, str) -> None
    """Compile all but the `skip` folders. A file that does not compile is for another Python."""
    pattern = re.compile("^%s(/.*)?/(%s)/" % (re.escape(folder), skip))
    compileall.compile_dir(folder, maxlevels=50, rx=pattern, quiet=2)


def replace_stale_bytecode():
    # type: () -> None
    """Unlink a .pyc before it is written. Python 2 rewrites it, and so every hard link to it."""
    original = py_compile.compile  # type: Any

    def unlink_first(path, *args, **kwargs):
        # type: (str, *Any, **Any) -> Any
        if os.path.exists(path + "c"):
            os.unlink(path + "c")
        return original(path, *args, **kwargs)

    setattr(py_compile, "compile", unlink_first)  # noqa: B010


def as_bytes(path):
    # type: (Any) -> bytes
    return path if isinstance(path, bytes) else os.fsencode(path)


def write_program(path, text):
    # type: (str, bytes) -> None
    with open(path + ".new", "wb") as file:
        file.write(text)
    os.chmod(path + ".new", 0o755)
    os.rename(path + ".new", path)


def without_compilers(tools, out):
    # type: (str, str) -> dict[str, str]
    """Put stand-ins for the compilers in the folder `tools`, and return the build's variables."""
    os.mkdir(tools)
    for name in ("no-compiler", "cc", "gcc", "c++", "g++"):
        write_program(os.path.join(tools, name), as_bytes(NO_COMPILER % sys.executable))
    variables = dict.fromkeys(["CC", "CXX", "LDSHARED"], "no-compiler")
    return dict(variables, PATH=tools + os.pathsep + os.path.dirname(sys.executable), BUILD_OUT=out)


def run_python(words, folder, variables, out):
    # type: (list[str], str, dict[str, str], str) -> int
    with open(os.path.join(out, "log"), "wb") as log:
        command = [sys.executable, "-u", "-c"] + words
        return subprocess.call(command, cwd=folder, env=variables, stdout=log, stderr=log)


def install(job, builders):
    # type: (str, str) -> bool
    tree, source, tools, out = (os.path.join(job, name) for name in ("tree", "source", "tools", "out"))
    os.mkdir(out)
    with open(os.path.join(job, "builder")) as file:
        builder = os.path.join(builders, file.read(), SITE)
    variables = dict(os.environ, PYTHONPATH=builder, **without_compilers(tools, out))
    words = [SETUP, out, "null", "install", "--single-version-externally-managed", "--no-compile"]
    words += ["--root=" + tree, "--prefix=/", "--install-lib=/" + SITE, "--install-scripts=/bin"]
    status = run_python(words, source, variables, out)
    shutil.rmtree(source)
    shutil.rmtree(tools)
    if status == 0:
        open(os.path.join(out, "installed"), "w").close()
    return status == 0


def main():
    # type: () -> None
    warnings.simplefilter("ignore")
    if sys.version_info[0] == 2:
        replace_stale_bytecode()
    if sys.argv[1] == "stdlib":
        compile_tree(os.path.dirname(os.__file__), "tests?|idlelib|lib2to3|turtledemo|pydoc_data")
        return
    root = os.path.abspath(sys.argv[2])
    builders = os.path.join(os.path.dirname(root), "builders")
    for name in sorted(os.listdir(root)):
        job = os.path.join(root, name)
        if not os.path.isdir(os.path.join(job, "source")) or install(job, builders):
            compile_tree(os.path.join(job, "tree"), "tests?")


if __name__ == "__main__":
    main()
