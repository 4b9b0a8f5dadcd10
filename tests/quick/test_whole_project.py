"""Which files count as the user's project."""

import pytest

from tlslab.fixes import project_files
from tlslab.fixes.project_files import ProjectFiles
from tlslab.spec.cell import Cell, Label, Recipe, Workload


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(names, script="app.py", requirements="requirements.txt"):
        for name in (*names.split(), script, requirements):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"# {name}\n")
        workload = Workload(script=tmp_path / script)
        cell = Cell(Label("app"), Recipe("3.11"), workload, requirement_files=(tmp_path / requirements,))
        return ProjectFiles.of(cell)

    return make


def test_files_beside_and_below_count_but_not_environments_or_builds(project):
    files = project(
        "nightly.py jobs/a.py jobs/build/__init__.py setup.cfg "
        "env/pyvenv.cfg env/x.py .git/x.py build/lib/x.py node_modules/x.py x.egg-info/x.py"
    )
    assert list(files.python) == ["app.py", "nightly.py", "jobs/a.py", "jobs/build/__init__.py"]
    assert list(files.configuration) == ["setup.cfg"] and files.is_whole


def test_the_working_folder_counts_without_the_other_projects_in_it(project):
    files = project("lib/a.py other/requirements.txt other/b.py", "bin/app.py", "deps/prod.txt")
    assert list(files.python) == ["app.py", "../lib/a.py"]


def test_a_working_folder_elsewhere_does_not_count(project, tmp_path, monkeypatch):
    files = project("there/a.py", "here/app.py", "here/requirements.txt")
    monkeypatch.chdir(tmp_path / "there")
    assert list(files.python) == ["app.py"]


def test_of_a_home_folder_only_modules_and_packages_count(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    files = project("a.py mine/__init__.py Downloads/b.py")
    assert list(files.python) == ["a.py", "app.py", "mine/__init__.py"]


def test_at_the_limit_the_nearest_are_kept_and_the_loss_is_told(project, monkeypatch):
    monkeypatch.setattr(project_files, "MAX_FILES", 2)
    files = project("a/deep.py z.py")
    assert list(files.python) == ["app.py", "z.py"] and not files.is_whole


def test_links_that_loop_or_lead_nowhere_do_no_harm(project, tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.py").symlink_to("nowhere")
    assert [name for name, code in project("").python.items() if code] == ["app.py"]


def test_edits_replace_what_is_on_disk_and_only_files_with_a_word_are_parsed(project):
    files = project("a.py b.py").with_edits({"b.py": b"import trio\n"})
    assert list(files.mentioning("trio").sources) == ["b.py"]
