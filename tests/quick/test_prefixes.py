"""A local prefix shares files with the cache only for code that reads them."""

import os
import time

import pytest

from support import write
from tlslab.backends.local import prefix as prefix_module
from tlslab.backends.local.prefix import Prefixes
from tlslab.base.cache import Cache
from tlslab.environments.environment import Environment
from tlslab.environments.lock_format import CondaFile, Lock

MODULE = "lib/python3.12/site-packages/shared/__init__.py"
SCRIPT = "#!/opt/env/bin/python\nprint(1)\n"


@pytest.fixture
def environment(tmp_path):
    """Two packages that both bring MODULE, as those of one namespace do."""
    write(tmp_path / "interpreter/bin/python", "")
    packages = (tmp_path / "first", tmp_path / "second")
    for package in packages:
        write(package / "tree" / MODULE, package.name)
    write(packages[0] / "tree/bin/tool", SCRIPT).chmod(0o755)
    python = CondaFile(
        name="python", version="3.12.0", file="p.conda", sha256="0" * 64, build="0", subdir="linux-64"
    )
    return Environment(Lock(format=1, conda=(python,)), tmp_path / "interpreter", packages)


def cached(environment):
    first, second = environment.trees
    return [path.read_text() for path in (first / MODULE, second / MODULE, first / "bin/tool")]


@pytest.mark.parametrize("only_reads", [True, False])
def test_making_a_prefix_changes_nothing_in_the_cache(environment, tmp_path, only_reads):
    prefix = tmp_path / "env"
    Prefixes(Cache()).put_at(environment, prefix, only_reads)
    assert cached(environment) == ["first", "second", SCRIPT]
    assert (prefix / MODULE).read_text() == "second"
    assert (prefix / MODULE).samefile(environment.trees[1] / MODULE) == only_reads
    assert (prefix / "bin/tool").read_text().startswith("#!/usr/bin/env python\n")
    assert os.access(prefix / "bin/tool", os.X_OK)


def test_a_linked_prefix_is_not_handed_on_to_code_that_may_write(environment, tmp_path):
    prefixes = Prefixes(Cache())
    earlier, later = (write(tmp_path / name / ".keep", "").with_name("env") for name in ("one", "two"))
    prefixes.put_at(environment, earlier, True)
    prefixes.take_back(environment, earlier, True, time.time() + 1)
    assert not earlier.exists()
    prefixes.put_at(environment, later, False)
    (later / MODULE).write_text("changed")
    assert cached(environment) == ["first", "second", SCRIPT]


def test_a_file_system_without_hard_links_gets_a_copy(environment, tmp_path, monkeypatch):
    real = prefix_module.run_helper

    def without_links(cancellation, command, **options):
        return real(cancellation, ["false"] if "--link" in command else command, **options)

    monkeypatch.setattr(prefix_module, "run_helper", without_links)
    Prefixes(Cache()).put_at(environment, tmp_path / "env", True)
    assert (tmp_path / "env" / MODULE).read_text() == "second"


def test_the_oldest_spare_prefix_is_deleted_when_there_are_too_many(environment, tmp_path, monkeypatch):
    monkeypatch.setattr(prefix_module, "_MOST_SPARE", 2)
    prefixes = Prefixes(Cache())
    for name in "abc":
        prefixes.take_back(
            environment, write(tmp_path / name / "env/file", "").parent, True, time.time() + 60
        )
    assert sorted(path.name for path in tmp_path.glob("*.spare")) == ["b.spare", "c.spare"]
