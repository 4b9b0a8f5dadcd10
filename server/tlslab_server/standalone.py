"""The server of `tlslab serve` and of Compose: fixed ports and a CA file, until a signal ends it."""

import asyncio
import contextlib
import shlex
import signal
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tlslab_server.site import Site, prepare_process
from tlslab_server.trust import Authority


async def serve(
    host: str,
    names: list[str],
    https_port: int,
    http_port: int,
    ca_file: Path,
    require_sni: bool,
    profile: str | None = None,
    inject: Mapping[str, Any] | None = None,
    proto: str = "https",
) -> None:
    prepare_process()
    authority = Authority(names)
    site = Site(authority, profile, require_sni, inject=inject, proto=proto)
    https, http = await site.listen(host, https_port, http_port)
    trust = authority.trust(profile)
    ca_file.write_text(trust.ca)
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    name = names[0] if names else "localhost"
    print(f"export TLSLAB_URL=https://{name}:{https}")
    print(f"export TLSLAB_HTTP_URL=http://{name}:{http}")
    print(f"export TLSLAB_CA={shlex.quote(str(ca_file))}")
    with tempfile.TemporaryDirectory(prefix="tlslab-") as folder, contextlib.closing(site):
        for variable, content in trust.files.items():
            path = Path(folder, f"{variable.lower()}.pem")
            path.write_text(content)
            print(f"export {variable}={shlex.quote(str(path))}")
        sys.stdout.flush()
        await stop.wait()
