"""An environment has what programs expect of a Linux machine, so the lab adds no fault of its own."""

import zipfile

import pytest

from support import NO_SEARCH, freeze, tlslab, wheel, write

EVERY_PYTHON = """
    import ctypes, ctypes.util, curses, getpass, locale, os, socket, subprocess, sys, time
    locale.setlocale(locale.LC_ALL, "")
    assert locale.getpreferredencoding().upper() == sys.getfilesystemencoding().upper() == "UTF-8"
    os.environ["TZ"] = "Europe/Berlin"
    time.tzset()
    assert time.tzname == ("CET", "CEST")
    assert getpass.getuser() == os.environ["USER"]
    assert subprocess.check_output("echo a b | cut -c3 | sed s/b/c/", shell=True) == b"c\\n"
    assert ctypes.CDLL(ctypes.util.find_library("m") or "absent").cos
    assert socket.gethostbyname(socket.gethostname())
    curses.setupterm("xterm", 1)
"""
IN_DOCKER = """
    import mimetypes, pwd, ssl
    assert mimetypes.guess_type("a.xlsx")[0].endswith("spreadsheetml.sheet")
    assert (socket.getservbyname("smtp"), socket.getprotobyname("sctp")) == (25, 132)
    assert pwd.getpwnam("nobody") and os.path.isfile("/etc/localtime") and os.access("/var/tmp", os.W_OK)
    for name, expected in (("en_US.UTF-8", (".", "October")), ("de_DE.UTF-8", (",", "Oktober"))):
        locale.setlocale(locale.LC_ALL, name)
        assert (locale.localeconv()["decimal_point"], locale.nl_langinfo(locale.MON_10)) == expected
    assert locale.strcoll("a", "B") < 0
    store = "/etc/ssl/certs/ca-certificates.crt"
    subprocess.check_call(["curl", "-sSf", "--cacert", store, os.environ["TLSLAB_URL"] + "/delay/0"])
"""
OWN_ZONES = """
    import zoneinfo
    zoneinfo.reset_tzpath(zoneinfo.TZPATH[:1])  # as on a host that has none
    zoneinfo.ZoneInfo("Europe/Berlin")
"""


@pytest.mark.parametrize(
    ("backend", "python"),
    [
        ("local", "3.12"),
        ("docker", "2.7"),
        pytest.param("local", "2.7", marks=pytest.mark.long),
        pytest.param("docker", "3.12", marks=pytest.mark.long),
    ],
    indirect=["backend"],
)
def test_programs_find_what_a_linux_machine_has(tmp_path, backend, python):
    code = EVERY_PYTHON + (IN_DOCKER if backend == "docker" else "")
    if python != "2.7":
        code += OWN_ZONES
    with zipfile.ZipFile(wheel(tmp_path, "tlslab_plain", "1.0", python="py2.py3"), "a") as archive:
        archive.writestr("tlslab_plain-1.0.data/data/share/notes.txt", "")  # beside the time zones
    pins = freeze(tmp_path, f"--find-links {tmp_path}", "tlslab-plain==1.0")
    words = ["-r", pins, "--python", python, "--backend", backend, *NO_SEARCH]
    write(tmp_path / "app.py", code + "    print('all there')\n")
    cell = tlslab("repro", *words, "--", "sh", "-c", "python app.py", cwd=tmp_path, status=None).first
    assert cell["exit_status"] == 0 and "all there" in cell["output"], cell["output"]
