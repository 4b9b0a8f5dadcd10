"""Undoes a body's Content-Encoding. Some recorders have done that already, and kept the header."""

import contextlib
import io
import sys
import zlib
from collections.abc import Callable
from functools import partial

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_Unpacked = tuple[bytes, bool]
"""The bytes, and whether the stream ended where the body does."""


def _zlib(kind: int, body: bytes, most: int) -> _Unpacked:
    unpacker = zlib.decompressobj(kind)
    return unpacker.decompress(body, most), unpacker.eof and not unpacker.unused_data


def _brotli(body: bytes, most: int) -> _Unpacked:
    unpacker = brotli.Decompressor()
    return unpacker.process(body, output_buffer_limit=most), unpacker.is_finished()


def _zstd(body: bytes, most: int) -> _Unpacked:
    with zstd.open(io.BytesIO(body)) as frames:
        return frames.read(most), True


_gzip = partial(_zlib, zlib.MAX_WBITS | 32)  # it takes zlib's header too
_UNPACKERS: dict[str, list[Callable[[bytes, int], _Unpacked]]] = {
    "gzip": [_gzip],
    "x-gzip": [_gzip],
    "deflate": [_gzip, partial(_zlib, -zlib.MAX_WBITS)],
    "br": [_brotli],
    "zstd": [_zstd],
}


def unpacked(body: bytes, coding: str, room: int) -> bytes:
    """Return the plain body. Of one that is larger than `room`, return only enough to show that."""
    for unpack in _UNPACKERS.get(coding.strip().lower(), ()):
        with contextlib.suppress(zlib.error, brotli.error, zstd.ZstdError, EOFError):
            plain, is_whole = unpack(body, room + 1)
            if (is_whole and (plain or len(body) > 1)) or len(plain) > room:  # one digit may be empty brotli
                return plain
    return body
