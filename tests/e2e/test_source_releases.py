"""Source releases that the tests make: their scripts, their build tools, and their C.

tests/integration/test_source_builds.py tests what each attempt at a build is given.
"""

import re
from pathlib import Path

import pytest

from package_index import Index
from support import NO_SEARCH, freeze, sdist, stage, tlslab, write

MODULE = """
    #include <Python.h>
    #include <%(header)s>

    static PyObject *ask(PyObject *self, PyObject *none) { return PyUnicode_FromString(%(answer)s); }
    static PyMethodDef methods[] = {{"ask", ask, METH_NOARGS, NULL}, {NULL}};
    static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "%(name)s", NULL, -1, methods};
    PyMODINIT_FUNC PyInit_%(name)s(void) { return PyModule_Create(&module); }
"""


def with_extension(folder, name, header, answer, options="", suffix="c"):
    """Write a release of one module, whose `ask()` returns a C expression. Return its pin."""
    source = MODULE % {"name": name, "header": header, "answer": answer}
    extension = f"Extension({name!r}, ['module.{suffix}'], {options})"
    sdist(folder, name, {f"module.{suffix}": source}, f"ext_modules=[{extension}]")
    return f"{name}==1.0"


def repro(folder, code, *pins, python="3.7.2", backend="local", words=(), **options):
    """Run `code` with the pins, which may be releases in `folder`."""
    pinned = freeze(folder, f"--find-links {folder}", *pins)
    words = [write(folder / "app.py", code), "-r", pinned, "--python", python, "--backend", backend, *words]
    return tlslab("repro", *words, *NO_SEARCH, **options)


def test_scripts_start_the_environments_python_whichever_backend_built_them(tmp_path, engine):
    files = {
        "tlslab_tool.py": "import sys\ndef main(): print(sys.prefix)",
        "plain": "#!/usr/bin/env python\nimport tlslab_tool\ntlslab_tool.main()",
    }
    setup = "py_modules=['tlslab_tool'], scripts=['plain'], "
    sdist(
        tmp_path, "tlslab_tool", files, setup + "entry_points={'console_scripts': ['tool=tlslab_tool:main']}"
    )
    code = """
        import subprocess, sys
        for name in ("tool", "plain"):
            assert subprocess.check_output([name]).decode().strip() == sys.prefix
        assert b"3.0.4" in subprocess.check_output(["chardetect", "--version"])
    """
    for backend in ("local", "docker"):
        pins = ["tlslab-tool==1.0", "chardet==3.0.4"]
        cell = repro(tmp_path, code, *pins, backend=backend, words=["--skip", "setuptools"]).first
        assert cell["error"] is None


@pytest.mark.parametrize("backend", ["local", pytest.param("docker", marks=pytest.mark.long)], indirect=True)
def test_extensions_are_built_against_the_environments_openssl_and_only_once(tmp_path, backend):
    pins = [
        with_extension(
            tmp_path, "tlslab_ssl", "openssl/crypto.h", "OpenSSL_version(0)", "libraries=['crypto']"
        ),
        with_extension(
            tmp_path, "tlslab_cxx", "string", "std::to_string(42).c_str()", "optional=True", "cpp"
        ),
    ]
    code = """
        import ssl, tlslab_cxx, tlslab_ssl
        assert (tlslab_ssl.ask(), tlslab_cxx.ask()) == (ssl.OPENSSL_VERSION, "42")
    """
    first, second = (repro(tmp_path, code, *pins, backend=backend) for _ in range(2))
    assert (first.first["exit_status"], second.first["exit_status"]) == (0, 0), first.first["output"]
    assert "compiling" in first.err and "compiling" not in second.err


@pytest.mark.long
def test_a_real_library_is_supplied_and_loads(tmp_path):
    pin = with_extension(tmp_path, "tlslab_yaml", "yaml.h", "yaml_get_version_string()", "libraries=['yaml']")
    cell = repro(tmp_path, "import tlslab_yaml; print(tlslab_yaml.ask())", pin).first
    assert re.fullmatch(r"0\.\d+\.\d+\n", cell["output"])


def test_a_release_that_needs_no_compiler_fetches_none(tmp_path, own_cache):
    files = {"tlslab_pure.py": "", "examples/unused.c": "int main(void) { return 0; }"}
    sdist(tmp_path, "tlslab_pure", files, "py_modules=['tlslab_pure']")
    cache = own_cache()
    run = repro(tmp_path, "import tlslab_pure", "tlslab-pure==1.0", env={"TLSLAB_CACHE": cache.parent})
    assert run.first["exit_status"] == 0 and not (cache / "compilers").exists()


@pytest.mark.long
def test_a_real_build_imports_the_tools_of_its_time(tmp_path):
    """idna stands for a build tool, and chardet's pin dates the freeze."""
    noting = "import idna, setuptools\nversions = setuptools.__version__, idna.__version__\n"
    noting += "with open(%r, 'w') as file: print('TOOLS =', versions, file=file)"
    files = {"pyproject.toml": "[build-system]\nrequires = ['setuptools', 'wheel', 'idna']"}
    with Index(tmp_path / "index") as index:
        for name, check in (("tlslab_any", ""), ("tlslab_old", "\nassert idna.__version__ == '2.8'")):
            sdist(index.folder, name, files, f"py_modules=[{name!r}]", noting % f"{name}.py" + check)
            index.add_file(name.replace("_", "-"), index.folder / f"{name}-1.0.tar.gz", "2019-01-01")

        def tools(*pins):
            code = "import tlslab_any, tlslab_old; print(*tlslab_any.TOOLS, *tlslab_old.TOOLS)"
            lines = [f"--extra-index-url {index.url}", "tlslab-any==1.0", "tlslab-old==1.0", *pins]
            return repro(tmp_path / "here", code, *lines).first["output"].split()

        assert tools("chardet==3.0.4") == ["40.6.3", "2.8", "40.6.3", "2.8"]
        assert tools("chardet==4.0.0") == ["51.0.0", "2.10", "40.6.3", "2.8"]


def test_a_dependency_that_the_lab_chose_gives_way_if_it_does_not_build(tmp_path):
    with Index(tmp_path / "index") as index:
        index.add("app 1.0", "2020-06-01", "shaky")
        index.add_sdist("shaky 1.0", "2020-01-01", setup="raise SystemExit('no')")
        index.add("shaky 2.0", "2021-01-01")
        index.add("setuptools 47.1.0", "2020-05-28")
        run = repro(tmp_path / "here", "import shaky.core", f"--index-url {index.url}", "app==1.0")
    assert (run.first["exit_status"], run.first["packages"]["shaky"]) == (0, "2.0")
    assert "passed over since it does not build: shaky==1.0" in run.prose


@pytest.mark.long
@pytest.mark.parametrize(
    ("python", "pins", "modules"),
    [
        ("3.9", ["psycopg2==2.9.9"], ["psycopg2._psycopg"]),
        ("2.7", ["gevent==1.0.2", "greenlet==0.4.7"], ["gevent.core", "gevent.ares", "greenlet"]),
    ],
    ids=["psycopg2", "gevent"],
)
def test_real_releases_build_and_their_c_modules_import(tmp_path, python, pins, modules):
    """Locally: on a FUSE storage driver, gevent's configure scripts take many minutes in Docker."""
    code = "".join(f"import {name}\nprint({name}.__file__)\n" for name in modules)
    output = repro(tmp_path, code, *pins, python=python).first["output"]
    assert [Path(line).suffix for line in output.splitlines()] == [".so"] * len(modules), output


def test_a_strangers_release_is_chosen_and_built_without_running_on_the_host(tmp_path, engine, mirror):
    marker = tmp_path / "ran-on-the-host"
    before = f"import os\nif os.path.isdir({str(tmp_path)!r}): open({str(marker)!r}, 'w').close()"
    sdist(tmp_path, "tlslab_nosy", {"tlslab_nosy.py": ""}, "py_modules=['tlslab_nosy']", before)
    mirror.add(tmp_path / "tlslab_nosy-1.0.tar.gz")
    folder = stage(tmp_path / "theirs", "import tlslab_nosy", packages=["tlslab-nosy"])
    env = {"PIP_EXTRA_INDEX_URL": f"{mirror.url}/simple"}
    cell = tlslab("run", "--untrusted", folder, env=env).first
    assert (cell["backend"], cell["exit_status"], marker.exists()) == ("docker", 0, False)
