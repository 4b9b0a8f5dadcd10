"""Git repositories in temporary folders, which a private git configuration serves under a made-up host."""

import subprocess

from support import environment, write

HOST = "https://git.example"
_AUTHOR = ["-c", "user.name=A", "-c", "user.email=a@example.test", "-c", "commit.gpgsign=false"]
_DAY = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2024-06-01T12:00:00Z")


def settings(folder, more="", host=HOST):
    """Return the variables under which git takes `host`/NAME for `folder`/NAME, and reaches nothing else."""
    config = write(folder / "gitconfig", f'[url "file://{folder}/"]\ninsteadOf = {host}/\n{more}')
    return {"GIT_CONFIG_GLOBAL": str(config), "GIT_CONFIG_NOSYSTEM": "1", "GIT_ALLOW_PROTOCOL": "file"}


class Repo:
    def __init__(self, folder, files):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.url = folder, f"{HOST}/{folder.name}"
        self.git("init", "--initial-branch=main")
        self.first = self.commit(files)

    def git(self, *words):
        variables = environment(GIT_CONFIG_GLOBAL="/dev/null", **_DAY)
        command = ["git", *_AUTHOR, *words]
        return subprocess.check_output(command, cwd=self.folder, env=variables, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            write(self.folder / name, text)
        self.git("add", "--ignore-removal", ".")
        self.git("commit", "--allow-empty", "--message", "A change")
        return self.git("rev-parse", "HEAD")

    def add_submodule(self, path, url, commit):
        self.git("update-index", "--add", "--cacheinfo", f"160000,{commit},{path}")
        return self.commit({".gitmodules": f'[submodule "one"]\npath = {path}\nurl = {url}\n'})
