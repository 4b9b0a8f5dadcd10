"""The work of reading a project grows with its size, and no faster."""

from tlslab.fixes.source import codebase


def test_each_file_of_a_large_project_is_indexed_once():
    files = {f"m{n}.py": f"class A{n}:\n    x = a.b{n}()\n    y = self.x.c()\n".encode() for n in range(600)}
    indexes = (codebase._members, codebase._mentions)
    before = [index.cache_info().misses for index in indexes]
    project = codebase.Codebase(files)
    for site in project.calls()[:5]:
        assert project.callee(*site) == "" and project.mentions_of("c")
    assert [index.cache_info().misses - was for index, was in zip(indexes, before, strict=True)] == [600, 600]
