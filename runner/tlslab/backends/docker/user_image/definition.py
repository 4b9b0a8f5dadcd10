"""What a container of a user's image is made from: the image's own settings, under a Compose service's."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import docker
from docker.errors import APIError

from tlslab.backends.docker.engine import asking
from tlslab.spec.compose.stack import Health, Mount, Service

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


@dataclass(frozen=True)
class Definition:
    service: Service
    """With the image's settings in place of all that it left open."""
    name: str
    id: str
    """A tag may move while the lab runs."""
    proxies: dict[str, str] = field(repr=False)
    """The variables that name a proxy. They are not among the service's."""
    exposed: tuple[int, ...]

    @property
    def entrypoint(self) -> list[str]:
        return list(self.service.entrypoint or ())

    @property
    def command(self) -> list[str]:
        """What `docker run` would run."""
        return [*self.entrypoint, *(self.service.command or ())]

    @property
    def variables(self) -> dict[str, str]:
        return dict(self.service.variables)

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of `create_container` that give a container the service's surroundings."""
        service = self.service
        variables = self.variables | dict.fromkeys(self.proxies)  # None unsets one of the image's
        return {"environment": variables, "user": service.user, "working_dir": service.folder}


def find_image(api: docker.APIClient, service: Service) -> Definition | None:
    """Return the service's definition, or None if the engine has no image by any of its names."""
    for name in service.images:
        with asking(f"look for {name}"):
            try:
                found = api.inspect_image(name)
            except APIError as error:
                if not error.is_client_error():
                    raise
                continue
        return defined(service, name, found)
    return None


def defined(service: Service, name: str, image: Mapping[str, Any]) -> Definition:
    """Lay a service over what the engine says of its image, by Docker's rules."""
    config = image.get("Config") or {}
    variables = {"PATH": _DEFAULT_PATH}
    variables.update(entry.split("=", 1) for entry in config.get("Env") or [] if "=" in entry)
    variables.update(service.variables)
    proxies = {key: url for key, url in variables.items() if key.lower() in _PROXIES and url}
    entrypoint, command = service.entrypoint, service.command
    if entrypoint is None:  # one of the service's own also takes away the image's command
        entrypoint, command = config.get("Entrypoint"), config.get("Cmd") if command is None else command
    taken = {mount.target for mount in service.mounts}
    places = {place.rstrip("/") for place in config.get("Volumes") or ()} - taken
    mounts = [*service.mounts, *(Mount("volume", place, f"{service.name}:{place}") for place in places)]
    whole = replace(
        service,
        entrypoint=tuple(word for word in entrypoint or () if word),
        command=tuple(command or ()),
        variables=tuple(item for item in variables.items() if item[0] not in proxies),
        folder=service.folder or config.get("WorkingDir") or None,
        mounts=tuple(sorted(mounts, key=lambda mount: mount.target)),
        health=_health(service.health, config),
    )
    ports = (text.partition("/") for text in config.get("ExposedPorts") or ())
    exposed = tuple(int(port) for port, _, protocol in ports if port.isdigit() and protocol in ("", "tcp"))
    return Definition(whole, name, image["Id"], proxies, exposed)


def _health(own: Health, config: Mapping[str, Any]) -> Health:
    """Return the health check with the command to run as its test. That is empty if there is no check."""
    check = config.get("Healthcheck") or {}
    times = ((check.get(key) or 0) / 1e9 for key in ("Interval", "Timeout", "StartPeriod"))
    images = check.get("Test"), *times, check.get("Retries")
    dockers = Health(("NONE",), interval=30, timeout=30, retries=3)
    layers = zip(astuple(own), images, astuple(dockers), strict=True)
    values: list[Any] = [first or second or last for first, second, last in layers]
    health = Health(*values)
    kind, *words = health.test
    shell = config.get("Shell") or ["/bin/sh", "-c"]
    return replace(health, test={"CMD": (*words,), "CMD-SHELL": (*shell, *words)}.get(kind, ()))
