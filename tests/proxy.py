"""Loopback relays that can delay a link, cut it, tap it, or stand for a web proxy."""

import asyncio
import contextlib
import threading
from pathlib import Path


class Proxy:
    """While the file `cut_while` exists, it drops every connection."""

    def __init__(self, target_port, delay=0.0, cut_while=None, port=0, tls=None):
        self._target, self._delay, self._cut_while = target_port, delay, cut_while
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)
        listening = asyncio.start_server(self._serve, "127.0.0.1", port, ssl=tls)
        self._server = self._loop.run_until_complete(listening)
        self.port = self._server.sockets[0].getsockname()[1]

    def __enter__(self):
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        async def stop():
            self._server.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
            await asyncio.gather(self._pump(reader, far_writer), self._pump(far_reader, writer))

    async def _pump(self, reader, writer):
        queue = asyncio.Queue()

        async def deliver():
            with contextlib.closing(writer):
                while (item := await queue.get())[1]:
                    await asyncio.sleep(item[0] - self._loop.time())
                    writer.write(item[1])

        delivering, data = asyncio.ensure_future(deliver()), b"?"
        while data:
            try:
                data = await reader.read(2**18)
            except OSError:
                data = b""
            if self._cut_while and Path(self._cut_while).exists():
                data = b""
            queue.put_nowait((self._loop.time() + self._delay, data))
        await delivering


class Tap(Proxy):
    """It ends TLS, keeps what passes in the clear, and passes it on under TLS again."""

    def __init__(self, target_port, port, tls, far_tls):
        super().__init__(target_port, port=port, tls=tls)
        self._far_tls = far_tls
        self.connections = []  # each with what went out, and what came back

    async def _serve(self, reader, writer):
        out, back = bytearray(), bytearray()
        self.connections.append((out, back))

        async def pump(source, sink, kept):
            with contextlib.closing(sink), contextlib.suppress(OSError):
                while data := await source.read(2**18):
                    kept += data
                    sink.write(data)

        with contextlib.closing(writer), contextlib.suppress(OSError):
            far = await asyncio.open_connection("127.0.0.1", self._target, ssl=self._far_tls)
            await asyncio.gather(pump(reader, far[1], out), pump(far[0], writer, back))


class WebProxy(Proxy):
    """It takes any CONNECT to its one target, once it has given each of the `refusals`."""

    def __init__(self, target_port, refusals=(), seconds=None, most_bytes=None, tls=None):
        super().__init__(target_port, tls=tls)
        self.refusals, self.requests = list(refusals), []
        self._seconds, self._most_bytes = seconds, most_bytes

    async def _serve(self, reader, writer):
        with contextlib.closing(writer):
            self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
            if self.refusals:
                status, place = self.refusals.pop(0), f"http://127.0.0.1:{self.port}/login"
                writer.write(f"HTTP/1.1 {status} No\r\nLocation: {place}\r\n".encode())
                writer.write(b"Content-Length: 0\r\n\r\n")
                return
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
            await asyncio.wait_for(super()._serve(reader, writer), self._seconds)

    async def _pump(self, reader, writer):
        passed = 0
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while (data := await reader.read(2**16)) and passed < (self._most_bytes or 2**40):
                passed += len(data)
                writer.write(data)
