"""A tried environment is the nearest built one, less some files and with others."""

import shutil
import subprocess

from tlslab.environments.environment import Environment, files_gone, nearest_to
from tlslab.environments.lock_format import Lock

SITE = "lib/python3.9/site-packages"


def listing(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


def test_the_nearest_with_the_difference_has_the_files_of_the_one_that_is_tried(tmp_path):
    def package(name, *files):
        for path in (tmp_path / name / "tree" / SITE / file for file in files):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(name)
        return tmp_path / name

    def environment(*packages, interpreter="python"):
        return Environment(Lock(format=1, conda=()), tmp_path / interpreter, packages)

    def lay_out(trees, prefix):
        for tree in trees:
            shutil.copytree(tree, tmp_path / prefix, dirs_exist_ok=True)

    kept, removed = package("kept", "ns/__init__.py", "ns/a.py"), package("b", "ns/__init__.py", "ns/b/c.py")
    old, new = package("old", "lib/core.py", "lib/gone/deep.py"), package("new", "lib/core.py", "lib/more.py")
    tried, built = environment(kept, new), environment(kept, removed, old)
    assert nearest_to(tried, [environment(old), environment(kept, new, interpreter="other"), built]) == built
    assert nearest_to(tried, [environment(old)]).packages == ()

    lay_out([*built.trees, new / "tree"], "changed")
    lay_out(tried.trees, "fresh")
    subprocess.run(["rm", "-rf", *files_gone(built, tried)], cwd=tmp_path / "changed", check=True)
    assert listing(tmp_path / "changed") == listing(tmp_path / "fresh")
