"""The packages and locks of the docker backend's base image and server image."""

from importlib.util import find_spec
from pathlib import Path

from tlslab.backends.network import LAB_NAME
from tlslab.base.data import IMAGES
from tlslab.spec.cell import Recipe

# A later curl brings ICU, which is as large as all the other tools together.
BASE_SPECS = [
    *("sysroot_linux-64 2.28.*", "libxcrypt1", "tzdata", "bash", "coreutils", "curl 8.14.*", "diffutils"),
    *("findutils", "gawk", "grep", "gzip", "procps-ng", "sed", "tar", "which"),
]
BASE_LOCK = IMAGES / "locks" / "base.toml"

SERVER = Recipe(
    "3.13",
    "3.6",
    (
        *("aiohttp>=3.14,<4", "dnslib>=0.9.26,<0.10", "h2>=4.3,<5"),
        *("pyOpenSSL>=26,<27", "tlslite-ng==0.8.2", "trustme>=1.2,<2"),
    ),
)
SERVER_LOCK = IMAGES / "locks" / "server.toml"
SERVER_COMMAND = ["python", "-m", "tlslab_server", "--host", "0.0.0.0", "--name", LAB_NAME]


def server_source() -> Path:
    spec = find_spec("tlslab_server")
    assert spec and spec.origin
    return Path(spec.origin).parent
