"""Sites on loopback in a thread of their own, with curl as their client."""

import asyncio
import contextlib
import os
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from tlslab_server.dispatch import Listeners, SandboxSite
from tlslab_server.hosts import Hosts, RouteTable
from tlslab_server.site import Site


@dataclass
class Served:
    """A site as a sandbox has it. `port` is one of other hosts', and `own` that of TLSLAB_URL."""

    loop: asyncio.AbstractEventLoop
    sandbox: SandboxSite
    port: int
    own: int
    ca: Path

    def within(self, call):
        async def result():
            return call()

        return asyncio.run_coroutine_threadsafe(result(), self.loop).result()

    @property
    def ledger(self):
        return self.within(lambda: self.sandbox.site.ledger.report() | self.sandbox.report())

    def curl(self, *words, stdin=b""):
        """Run curl, for which every name at `port` is loopback. Return its output, then its error."""
        trust = ("--cacert", self.ca, "--proxy-cacert", self.ca, "--resolve", f"*:{self.port}:127.0.0.1")
        env = {"PATH": os.environ["PATH"], "OPENSSL_CONF": os.devnull}
        command = ["curl", "-q", "-sS", *map(str, (*trust, *words))]
        done = subprocess.run(command, input=stdin, env=env, capture_output=True, timeout=120)
        return (done.stdout + done.stderr).decode("latin-1")


@contextlib.contextmanager
def serving(authority, folder, routes=(), **options):
    """Give a Served. The options are those of a Site."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    (ca := folder / "ca.pem").write_text(authority.trust(options.get("profile")).ca)

    async def opened():
        site, listener = Site(authority, **options), socket.create_server(("127.0.0.1", 0))
        own = await site.listen("127.0.0.1")
        sandbox = SandboxSite(site, Hosts(RouteTable(routes), 0), authority.names, *own)
        listeners = Listeners(lambda _: "127.0.0.1", lambda _: sandbox)
        listeners.serve(listener)
        sandbox.on_close = listeners._tasks.cancel
        return Served(loop, sandbox, listener.getsockname()[1], own[0], ca)

    served = asyncio.run_coroutine_threadsafe(opened(), loop).result()
    try:
        yield served
    finally:
        served.within(lambda: (served.sandbox.close(), served.sandbox.site.close()))
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0.01), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
