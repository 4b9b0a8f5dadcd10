"""Starts a run's dependencies in order, and waits for each as the Compose file says."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from functools import partial
from typing import Any

from docker.errors import APIError

from tlslab.backends.docker.engine import asking
from tlslab.backends.docker.user_image.compose.stack_images import StackImages
from tlslab.base.errors import LabError
from tlslab.base.masking.secrets import redact
from tlslab.base.text import last_lines
from tlslab.base.threads import Once, in_background, parallel_map
from tlslab.spec.compose.stack import COMPLETED, HEALTHY, Need

LONGEST_WAIT = 600.0
LEAST_FOR_HEALTH = 20.0
"""Seconds that a service gets to be healthy, where its check's own figures give it less."""
_SLOWER_AMONG_RUNS = 4
_LONGEST_UNASKED_WAIT = 90.0
_SILENCE = 10.0
_OUTPUT_LINES = 12

# It runs in the subject's container, the only one that is known to have a Python. That may be 2.6.
_CONNECTS = """
import socket, sys, time
end = time.time() + 1
while time.time() < end:
    for port in sys.argv[2:]:
        try:
            socket.create_connection((sys.argv[1], int(port)), 1).close()
            sys.exit(0)
        except EnvironmentError:
            time.sleep(0.03)
sys.exit(1)
"""


class StartUp:
    def __init__(
        self, images: StackImages, ids: Mapping[str, str], addresses: Mapping[str, str], python: str
    ) -> None:
        """A service that is not among the containers' `ids` had completed when the stack was saved."""
        self._images, self._api = images, images.containers.api
        self._ids, self._addresses, self._python = ids, addresses, python
        self._subject = images.subject.service.name
        self._steps: Once[None] = Once()
        self._failures: list[LabError] = []

    def run(self) -> None:
        """Return once the subject may start. Raise LabError if a service that it requires fails."""
        try:
            self._meet_needs(self._subject)
        except LabError as error:
            raise (self._failures[0] if self._failures else error) from None
        for name in self._ids.keys() & self._images.required:
            self._has_ended(name)

    def warn_of_failures(self) -> None:
        """Tell of each service that has failed since the start."""
        for name in self._ids.keys() - {self._subject}:
            try:
                self._has_ended(name)
            except LabError as error:
                self._warn_once(name, f"warning: during a run, {error}")

    def _warn_once(self, name: str, text: str) -> None:
        if name not in self._images.warned_of:
            self._images.warned_of.add(name)
            self._images.progress.say_once(text)

    def _meet_needs(self, name: str) -> None:
        needs = self._images.definitions[name].service.needs
        parallel_map(self._meet, needs, len(needs))

    def _meet(self, need: Need) -> None:
        name = need.name
        try:
            self._steps((name, "start"), partial(self._start, name))
            if name not in self._ids:
                return
            with self._images.progress.task("waiting for", name):
                if need.condition == HEALTHY:
                    self._steps((name, HEALTHY), partial(self._until_healthy, name))
                last = self._until_completed if need.condition == COMPLETED else self._until_ready
                self._steps((name, last), partial(last, name))
        except LabError as error:
            if name in self._images.required:
                self._failures.append(error)
            if need.is_required:
                raise
            self._warn_once(name, f"warning: the run goes on without what is not required: {error}")

    def _start(self, name: str) -> None:
        self._meet_needs(name)
        if name in self._ids:
            try:
                self._images.containers.start_unattached(self._ids[name])
            except LabError as error:
                raise LabError(f"the service {name} did not start. {error}") from None

    def _polls(self, limit: float) -> Iterator[float]:
        """Yield the seconds that have passed, often at first, until the limit or a service fails."""
        began = time.monotonic()
        while (passed := time.monotonic() - began) < limit:
            self._images.containers.cache.cancellation.check()
            if self._failures:
                raise self._failures[0]
            yield passed
            time.sleep(min(1.0, 0.1 + passed / 20))

    def _until_completed(self, name: str) -> None:
        if not any(self._has_ended(name) for _ in self._polls(LONGEST_WAIT)):
            raise self._failure(name, f"had not completed after {LONGEST_WAIT:g} s")

    def _until_healthy(self, name: str) -> None:
        """Run the health check again and again, for as long as Docker would take to give up."""
        health = self._images.definitions[name].service.health
        if not health.test:
            return
        limit = max(LEAST_FOR_HEALTH, health.start_period + health.retries * health.interval)
        limit = min(LONGEST_WAIT, limit * (_SLOWER_AMONG_RUNS if name in self._images.were_healthy else 1))
        said = ""
        for _ in self._polls(limit):
            if self._has_ended(name):
                raise self._failure(name, "ended before it was healthy")
            has_passed, said = self._exec(name, health.test, health.timeout)
            if has_passed:
                self._images.were_healthy.add(name)
                return
        check = f"\nIts health check printed:\n{_shown(said)}" if said.strip() else ""
        raise self._failure(name, f"was not healthy after {limit:g} s", check)

    def _until_ready(self, name: str) -> None:
        """Wait until a service seems ready, though the file does not ask for that, or until it goes silent.

        On a fresh volume a database takes seconds that it does not take in the user's stack. And a health
        check that is run so promptly can pass on the private server that PostgreSQL's image sets up with.
        """
        is_ready = self._sign_of_readiness(name)
        if not is_ready or name in self._images.never_ready:
            return
        output, since = "", 0.0
        for passed in self._polls(_LONGEST_UNASKED_WAIT):
            if self._has_ended(name) or is_ready():
                self._images.were_ready.add(name)
                return
            if (now := self._output(name, timestamps=True)) != output:
                output, since = now, passed
            elif passed - since > _SILENCE and name not in self._images.were_ready:
                break
        self._images.never_ready.add(name)

    def _sign_of_readiness(self, name: str) -> Callable[[], bool] | None:
        definition, health = self._images.definitions[name], self._images.definitions[name].service.health
        if ports := self._named_ports(name) or definition.service.ports or definition.exposed:
            is_beside = self._addresses[name] == self._addresses[self._subject]
            address = "127.0.0.1" if is_beside else self._addresses[name]
            command = [self._python, "-SBc", _CONNECTS, address, *map(str, ports)]
            return lambda: self._exec(self._subject, command, _SILENCE)[0]
        if health.test and name not in self._images.were_healthy:
            return lambda: self._exec(name, health.test, min(health.timeout, _SILENCE))[0]
        return None

    def _named_ports(self, name: str) -> list[int]:
        """Return the ports that the stack's variables give with one of the service's names, as in a URL."""
        definitions = self._images.definitions
        names = "|".join(map(re.escape, definitions[name].service.names or [name]))
        values = " ".join(value for each in definitions.values() for value in each.variables.values())
        found = map(int, re.findall(rf"(?<![\w.-])(?:{names}):(\d{{2,5}})(?![\w@])", values))
        return [port for port in dict.fromkeys(found) if port < 65536]

    def _exec(self, name: str, command: Sequence[str], seconds: float) -> tuple[bool, str]:
        """Run a command in a service's container. Return whether it succeeded, and its output."""

        def run() -> tuple[bool, str]:
            with asking(f"run a check in {name}"):
                try:
                    step = self._api.exec_create(self._ids[name], list(command))
                    said = self._api.exec_start(step).decode(errors="replace")
                    return self._api.exec_inspect(step)["ExitCode"] == 0, said
                except APIError:  # it has ended, or is restarting
                    return False, ""

        running = in_background(run)
        return running.result() if wait([running], seconds).done else (False, f"nothing in {seconds:g} s")

    def _has_ended(self, name: str) -> bool:
        """Say whether a service has ended with success. Raise LabError if it has failed."""
        with asking(f"look at {name}"):
            state: dict[str, Any] = self._api.inspect_container(self._ids[name])["State"]
        if state["Running"]:  # also between restarts
            return False
        if state["ExitCode"]:
            why = ", out of memory" if state.get("OOMKilled") else ""
            raise self._failure(name, f"ended with status {state['ExitCode']}{why}")
        return True

    def _output(self, name: str, timestamps: bool = False) -> str:
        with asking(f"read the output of {name}"):
            said: bytes = self._api.logs(self._ids[name], tail=10 * _OUTPUT_LINES, timestamps=timestamps)
        return said.decode(errors="replace")

    def _failure(self, name: str, how: str, more: str = "") -> LabError:
        said = _shown(self._output(name))
        output = f"Its last output:\n{said}" if said else "It printed nothing."
        return LabError(f"the service {name} {how}. {output}{more}")


def _shown(output: str) -> str:
    return last_lines(redact(output, is_quoted=True), _OUTPUT_LINES)
