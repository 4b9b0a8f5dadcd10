"""`tlslab compose`: docker-compose.yml, and the images that it names. Both come from the stages."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.backends.docker.base_images import SERVER_COMMAND
from tlslab.backends.docker.docker_backend import DockerBackend
from tlslab.backends.docker.images import PREFIX, PROBE_AT, REPOSITORY
from tlslab.backends.docker.sandbox import ROOT
from tlslab.backends.network import LAB_NAME
from tlslab.base.text import slug
from tlslab.base.threads import cores, in_background, parallel_map
from tlslab.engine.session import Session
from tlslab.environments.environment import DEFAULT_STORE
from tlslab.execution.launch import files_of, settings_of, setup_of
from tlslab.spec.cell import Cell
from tlslab.spec.expand import Choices, subjects_of
from tlslab.spec.stage import Stage

SERVER_IMAGE = f"{REPOSITORY}server:compose"
_CA = "/ca/ca.pem"
# The file is written once the ports are open.
_HEALTHY = f"import socket; socket.create_connection(('localhost', 8080)).close(); open('{_CA}')"

_HEAD = f"""\
# Generated from the stages by `make generated`. Build the images with `make images`, then:
#
#     docker compose run --rm stage-2-py27
#     COUNT=5 DELAY=0.5 docker compose run --rm stage-3-py37
#     docker compose down --volumes
#
# The images exist only on your engine. No registry is asked for them, where the names could be anyone's.
x-stage: &stage
  profiles: [stages]
  pull_policy: never
  init: true
  working_dir: {ROOT}/work
  networks: [lab]
  volumes: ["ca:/ca:ro"]
  depends_on:
    server:
      condition: service_healthy

networks:
  lab:
    internal: true

volumes:
  ca: {{}}

services:
  server:
    image: {SERVER_IMAGE}
    pull_policy: never
    command: {json.dumps([*SERVER_COMMAND, "--ca-file", _CA, "--require-sni"])}
    init: true
    volumes: ["ca:/ca"]
    networks:
      lab:
        aliases: [{LAB_NAME}]
    healthcheck:
      test: {json.dumps(["CMD", "python", "-c", _HEALTHY])}
      interval: 1s
      retries: 60
"""


@dataclass(frozen=True)
class Service:
    name: str
    image: str
    cell: Cell


def services(stages: Sequence[Stage], pythons: str = "all") -> list[Service]:
    """Return a service for each stage and Python. Of a stage's variants, it runs the one `explain` would.

    The file's one server is the default one, so a cell that needs a profile or an injection has no service.
    """
    found = []
    for stage in stages:
        name = f"stage-{slug(stage.name) if stage.number is None else stage.number}"
        for cell in subjects_of(stage, Choices(pythons="all")) if stage.data.python else []:
            python = f"py{cell.label.python}"
            is_chosen = pythons == "all" or cell.label.python in Choices(pythons).python_words
            if is_chosen and not (cell.server.name or cell.server.inject):
                image = f"{REPOSITORY}{name}:{python}"
                found.append(Service(f"{name}-{python.replace('.', '')}", image, cell))
    return found


def compose_file(stages: Sequence[Stage]) -> str:
    lines = [_HEAD]
    for name in (slug(stage.name) for stage in stages if stage.data.python and not services([stage])):
        lines.append(f"  # {name} needs another server or network, so it runs only with `tlslab run`.\n")
    for service in services(stages):
        cell = service.cell
        workload = cell.workload
        assert workload.script
        http, https = f"http://{LAB_NAME}:8080", f"https://{LAB_NAME}:8443"
        variables = {"TLSLAB_URL": http if cell.server.proto == "http" else https, "TLSLAB_HTTP_URL": http}
        variables |= {"TLSLAB_CA": _CA, "SSL_CERT_FILE": f"{PREFIX}/{DEFAULT_STORE}", "no_proxy": "*"}
        for name, value in settings_of(cell.load).items():
            variables[name] = f"${{{name.removeprefix('TLSLAB_')}:-{value}}}"
        variables |= setup_of(workload, f"{ROOT}/work")
        command = ["python", f"{PROBE_AT}/summary.py", workload.script.name, *workload.args]
        lines += [
            f"  {service.name}:",
            "    <<: *stage",
            f"    image: {service.image}",
            f"    command: {json.dumps(command)}",
            "    environment:",
            *(f"      {name}: {json.dumps(value)}" for name, value in variables.items()),
            "",
        ]
    return "\n".join(lines)


def build_images(session: Session, chosen: Sequence[Service]) -> list[str]:
    backend = session.builder.backend
    assert isinstance(backend, DockerBackend)
    images = backend.images

    def build(service: Service) -> str:
        environment = session.builder.build(service.cell).environment
        assert environment
        bundles = "".join(f"{PREFIX}/{name}\n" for name in [*environment.bundles, DEFAULT_STORE])
        files = files_of(service.cell.workload) | {"bundles": bundles.encode()}
        layer = {f"{ROOT[1:]}/{name}": content for name, content in files.items()}
        images.alias(images.adding("compose:stage", images.probed(environment), layer), service.image)
        return service.image

    server = in_background(backend.build_server)
    tags = parallel_map(build, chosen, 2 * cores())
    images.alias(server.result(), SERVER_IMAGE)
    return [SERVER_IMAGE, *tags]
