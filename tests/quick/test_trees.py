"""Unpacking a wheel into a package's tree."""

import subprocess
import sys
import zipfile

from support import wheel

UNPACK = """
import sys
from pathlib import Path
from tlslab.environments import lock_format, trees
file = lock_format.File(name="stray", version="1.0", file="stray.whl", sha256="0" * 64)
trees.unpack_wheel(Path(sys.argv[1]), Path(sys.argv[2]), "site", file)
"""


def test_stray_bytecode_in_a_wheel_is_left_out_without_a_word(tmp_path):
    path = wheel(tmp_path, "stray", "1.0")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("__pycache__/stray.cpython-36.pyc", "")
    done = subprocess.run([sys.executable, "-c", UNPACK, path, tmp_path / "tree"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert sorted(each.name for each in tmp_path.glob("tree/site/*")) == ["stray-1.0.dist-info", "stray.py"]
