"""What the streams of one connection share: h2's state, the transport, and the wait for room to send."""

import asyncio

from h2.connection import H2Connection


class Link:
    def __init__(self, state: H2Connection, transport: asyncio.Transport) -> None:
        self.state = state
        self.transport = transport
        self.is_full = False
        """The transport has asked for no more writes."""
        self._changed = asyncio.Event()

    def flush(self) -> None:
        if (data := self.state.data_to_send()) and not self.transport.is_closing():
            self.transport.write(data)

    def close(self) -> None:
        self.flush()
        self.transport.close()

    def wake(self) -> None:
        """Have each stream that waits for room look again."""
        self._changed.set()
        self._changed.clear()

    async def room_for(self, stream: int) -> int:
        """Wait until the stream may send, and return how many bytes its next frame may have."""
        while not self.transport.is_closing():
            if not self.is_full and (window := self.state.local_flow_control_window(stream)) > 0:
                return min(window, self.state.max_outbound_frame_size)
            await self._changed.wait()
        raise ConnectionResetError("the connection has ended")
