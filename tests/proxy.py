"""A loopback relay that can delay a link, or cut it."""

import asyncio
import contextlib
import threading
from pathlib import Path


class Proxy:
    """While the file `cut_while` exists, it drops every connection."""

    def __init__(self, target_port, delay=0.0, cut_while=None):
        self._target, self._delay, self._cut_while = target_port, delay, cut_while
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda *_: None)
        listening = asyncio.start_server(self._serve, "127.0.0.1", 0)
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
