"""Other ways to reach this machine's Docker engine: a proxy on loopback, and a stand-in for ssh."""

import asyncio
import os
import ssl
import threading

import pytest
import trustme

from support import write


class Proxy:
    """Passes connections on to the engine's socket, and keeps what the clients sent."""

    def __init__(self, path, context=None):
        self._path, self.sent = path, bytearray()
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=context)
        )
        self.host = f"tcp://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def _serve(self, reader, writer):
        async def copy(source, target, kept):
            while data := await source.read(65536):
                kept += data
                target.write(data)
            target.close()

        from_engine, to_engine = await asyncio.open_unix_connection(self._path)
        both = copy(reader, to_engine, self.sent), copy(from_engine, writer, bytearray())
        await asyncio.gather(*both, return_exceptions=True)

    def close(self):
        self._loop.call_soon_threadsafe(self._server.close)


@pytest.fixture
def socket_path(engine):
    return engine.api._custom_adapter.socket_path


@pytest.fixture
def proxy(socket_path):
    made = []
    yield lambda context=None: made.append(Proxy(socket_path, context)) or made[-1]
    for each in made:
        each.close()


@pytest.fixture
def config(tmp_path, monkeypatch):
    """An empty folder for the CLI's settings, and no variable that names an engine."""
    for name in [name for name in os.environ if name.startswith("DOCKER_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path / "config"))
    return tmp_path / "config"


def secured(folder, wants_client=True):
    """Write the client's files as the CLI names them, and return the server's context."""
    folder.mkdir(parents=True)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    if wants_client:
        client = authority.issue_cert("client.test")
        client.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        client.private_key_pem.write_to_path(folder / "key.pem")
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def ssh_stand_in(folder, code):
    write(folder / "bin/ssh", f"#!/bin/sh\n{code}\n").chmod(0o755)
    return {"PATH": f"{folder}/bin{os.pathsep}{os.environ['PATH']}"}
