"""The connection to the user's Docker engine."""

import contextlib
from collections.abc import Iterator

import docker
import urllib3
from docker.errors import APIError, DockerException
from requests import RequestException

from tlslab.base.errors import LabError

NEXT_STEP = "Check that `docker info` works, or use --backend local."
ERRORS = (DockerException, RequestException, urllib3.exceptions.HTTPError, ConnectionError)


def connect() -> docker.APIClient:
    """The engine of DOCKER_HOST, else of the current Docker context."""
    try:
        api = docker.from_env(timeout=10, max_pool_size=64, use_ssh_client=True).api
    except (*ERRORS, OSError, ValueError) as error:
        raise LabError(f"no Docker engine answers ({error}). Start Docker. {NEXT_STEP}") from None
    api.timeout = 600
    api.trust_env = False  # a proxy is for downloads
    api._proxy_configs.clear()  # nor does it belong inside containers
    return api


@contextlib.contextmanager
def asking(what: str) -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        cause = error.explanation if isinstance(error, APIError) else error
        raise LabError(f"Docker could not {what}: {cause}. {NEXT_STEP}") from None
