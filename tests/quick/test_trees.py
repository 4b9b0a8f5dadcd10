"""Unpacking a wheel into a package's tree."""

import gc
import warnings
import zipfile

from support import wheel
from tlslab.environments import lock_format, trees


def test_stray_bytecode_in_a_wheel_is_left_out_without_a_word(tmp_path):
    path = wheel(tmp_path, "stray", "1.0")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("__pycache__/stray.cpython-36.pyc", "")
    file = lock_format.File(name="stray", version="1.0", file="stray.whl", sha256="0" * 64)
    gc.collect()  # or a socket that an earlier test left open could be the one to warn
    with warnings.catch_warnings(record=True, action="always") as said:
        trees.unpack_wheel(path, tmp_path / "tree", "site", file)
    assert not said
    assert sorted(each.name for each in tmp_path.glob("tree/site/*")) == ["stray-1.0.dist-info", "stray.py"]
