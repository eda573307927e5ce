"""Length-prefixed msgpack over a local socket, between a simulation and its workers."""

import socket
from typing import Any

import msgpack


def send(pipe: socket.socket, value: Any) -> None:
    packer = msgpack.Packer(autoreset=False, unicode_errors="surrogatepass")
    packer.pack(value)
    with packer.getbuffer() as content:
        pipe.sendall(len(content).to_bytes(8, "big"))
        pipe.sendall(content)


def receive(pipe: socket.socket) -> Any:
    """Raises EOFError if the other end is gone."""
    content = _exactly(pipe, int.from_bytes(_exactly(pipe, 8), "big"))
    return msgpack.unpackb(content, use_list=False, unicode_errors="surrogatepass")


def _exactly(pipe: socket.socket, count: int) -> bytes:
    parts = []
    while count:
        parts.append(pipe.recv(count, socket.MSG_WAITALL))
        if not parts[-1]:
            raise EOFError
        count -= len(parts[-1])
    return b"".join(parts)
