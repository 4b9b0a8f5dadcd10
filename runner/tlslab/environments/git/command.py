"""Runs the host's git, which never prompts and runs no hook. For a stranger it has none of your settings."""

import os
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tlslab.base.cancellation import Cancellation
from tlslab.base.errors import LabError, check_for_full_disk
from tlslab.base.helpers import run_helper

# A hook or `git bisect run` may have started the lab, with these set for another repository.
_OF_ONE_REPOSITORY = re.compile(
    r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|PREFIX|NAMESPACE|SHALLOW_FILE|GRAFT_FILE|.*OBJECT_DIRECTOR.*)"
)
_HOLDS_NO_LOGIN = re.compile(
    r"PATH|TMPDIR|(https|all|no)_proxy|SSL_CERT_(FILE|DIR)|GIT_SSL_CA(INFO|PATH)", re.I
)
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
}
_SETTINGS = (
    *("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.autocrlf=false", "core.splitIndex=false"),
    *("protocol.ext.allow=never", "gc.auto=0", "maintenance.auto=false", "submodule.recurse=false"),
)
_NOT_FOUND = 127


class GitError(LabError):
    """Git failed. The message is the gist of what it said."""


@dataclass(frozen=True)
class Git:
    cancellation: Cancellation
    folder: Path = Path("/")
    anonymous: str | None = None
    """For a stranger's repository: the one protocol that git may use."""
    variables: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, *words: str, stdin: str = "", patience: float | None = None) -> str:
        """Return git's output. With `patience`, give up after that many seconds."""
        own = Cancellation()
        timer = threading.Timer(patience or 0, own.cancel)
        timer.daemon = True
        if patience:
            timer.start()
        command, variables = self._command()
        try:
            with self.cancellation.calling(own.cancel):
                done = run_helper(own, [*command, *words], stdin, variables)
        except KeyboardInterrupt:
            self.cancellation.check()
            if not timer.finished.wait(0.5 if patience else 0):
                raise
            raise GitError(f"no answer came in {patience:g} s") from None
        finally:
            timer.cancel()
        if done.returncode:
            check_for_full_disk(done.stderr, "run git")
            raise GitError("git is not installed" if done.returncode == _NOT_FOUND else _gist(done.stderr))
        return done.stdout

    def _command(self) -> tuple[list[str], dict[str, str]]:
        variables, settings = _VARIABLES | dict(self.variables), list(_SETTINGS)
        unset = list(filter(_OF_ONE_REPOSITORY.fullmatch, os.environ))
        if self.anonymous:  # HOME leads to .netrc, and an empty log-in to a Kerberos ticket
            unset = [name for name in os.environ if not _HOLDS_NO_LOGIN.fullmatch(name)]
            variables |= {"HOME": os.devnull, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
            variables["GIT_ALLOW_PROTOCOL"] = self.anonymous
            settings.append("http.emptyAuth=false")
        command = ["env", *(f"-u{name}" for name in unset if name not in variables), "git"]
        return [
            *command,
            "-C",
            str(self.folder),
            *(word for one in settings for word in ("-c", one)),
        ], variables


def _gist(stderr: str) -> str:
    lines = [line for line in map(str.strip, stderr.splitlines()) if line]
    lines = [line for line in lines if not line.lower().startswith(("warning:", "hint:"))]
    return re.sub(r"^((fatal|error|remote): )+", "", lines[0]).rstrip(".") if lines else "git failed"
