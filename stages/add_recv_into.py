"""Python 3 reads with recv_into, which gevent-openssl leaves out. Build one on its recv."""

import gevent_openssl.SSL


def recv_into(self, buffer, nbytes=None, flags=None):
    # type: (gevent_openssl.SSL.Connection, bytearray, int | None, int | None) -> int
    data = self.recv(nbytes or len(buffer)) or b""  # waits in the hub; empty at the end of the stream
    buffer[: len(data)] = data
    return len(data)


gevent_openssl.SSL.Connection.recv_into = recv_into
