"""Source releases that the tests make: their scripts, their build tools, and their C."""

from support import NO_SEARCH, freeze, sdist, tlslab, write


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
