"""Tasks that end together, such as those of one sandbox."""

import asyncio
import socket
from collections.abc import Callable, Coroutine
from typing import Any

OnConnection = Callable[[socket.socket, str], object]
"""Takes a new connection, and the address of its client."""


class Tasks(set[asyncio.Task[None]]):
    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.add(task)
        task.add_done_callback(self.discard)
        return task

    def cancel(self) -> None:
        for task in self:
            task.cancel()

    def accept(self, listener: socket.socket, on_connection: OnConnection) -> None:
        """Accept connections until the tasks are cancelled, and then close the listener."""
        listener.setblocking(False)
        self.start(_accept(listener, on_connection)).add_done_callback(lambda _: listener.close())


async def _accept(listener: socket.socket, on_connection: OnConnection) -> None:
    while True:
        try:
            connection, peer = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:  # out of descriptors, until some connection ends
            await asyncio.sleep(0.1)
            continue
        on_connection(connection, peer[0])
