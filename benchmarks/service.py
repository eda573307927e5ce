"""`secfedner serve` under many clients, beside `secfedner redact` on the same notes.

Each request has one note. Every answer is compared with the command's. It reads memory from /proc.
"""

import argparse
import http.client
import itertools
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from common import report

from secfedner.integrations.service import app, guard

COMMAND = [sys.executable, "-m", "secfedner"]
JSON = {"Content-Type": "application/json"}


def by_the_command(model: Path, texts: list[str], workers: int) -> tuple[list[str], float]:
    with tempfile.TemporaryDirectory() as folder:
        rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
        (path := Path(folder, "notes.jsonl")).write_text(rows)
        words = [*COMMAND, "redact", model, path, "--text-field=text", f"--workers={workers}"]
        began = time.perf_counter()
        out = subprocess.run(words, capture_output=True, check=True).stdout
    return [json.loads(line)["text"] for line in out.splitlines()], time.perf_counter() - began


@contextmanager
def serving(model: Path, workers: int) -> Iterator[tuple[int, int]]:
    """The service's port and its process id."""
    words = [*COMMAND, "serve", model, "--listen=127.0.0.1:0", f"--workers={workers}"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield int(re.search(r":(\d+)\.", process.stderr.readline())[1]), process.pid
        finally:
            process.terminate()
        if logged := process.stderr.read():
            sys.exit(f"The service logged: {logged}")


def load(port: int, texts: list[str], expected: list[str], count: int, clients: int) -> list[float]:
    """Each request's seconds."""
    bodies, numbers = [json.dumps({"texts": [text]}).encode() for text in texts], itertools.count()

    def client(_: int) -> list[float]:
        connection, seconds = http.client.HTTPConnection("127.0.0.1", port), []
        while (number := next(numbers)) < count:
            began = time.perf_counter()
            connection.request("POST", "/redact", bodies[number % len(texts)], JSON)
            answer = json.loads(connection.getresponse().read())
            seconds.append(time.perf_counter() - began)
            if answer.get("texts") != [expected[number % len(texts)]]:
                sys.exit(f"The answer to request {number} differs from the command's.")
        return seconds

    with ThreadPoolExecutor(clients) as pool:
        return [*itertools.chain(*pool.map(client, range(clients)))]


def with_workers(pid: int, file: str) -> list[str]:
    workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [Path(f"/proc/{each}/{file}").read_text() for each in (pid, *workers)]


def resident_megabytes(pid: int, field: str = "VmRSS") -> float:
    texts = with_workers(pid, "status")
    return sum(int(re.search(rf"{field}:\s+(\d+)", text)[1]) for text in texts) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    rows = (text.rpartition(")")[2].split() for text in with_workers(pid, "stat"))
    return sum(int(row[11]) + int(row[12]) for row in rows) / os.sysconf("SC_CLK_TCK")


def peak_under_headers(port: int, pid: int, megabytes: int) -> float:
    """How many megabytes the service gains at its peak, when it is sent that many of headers."""
    before = resident_megabytes(pid, "VmHWM")
    with socket.create_connection(("127.0.0.1", port)) as connection, suppress(ConnectionError):
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n")
        for _ in range(1000 * megabytes):
            connection.sendall(b"Padding: " + b"x" * 989 + b"\r\n")
        connection.sendall(b"\r\n")
        connection.recv(12)
    return resident_megabytes(pid, "VmHWM") - before


def refusals(port: int) -> dict[str, float]:
    def begin(length: int, body: bytes = b"") -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", port))
        head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}"
        connection.sendall(f"POST /redact HTTP/1.1\r\n{head}\r\n\r\n".encode() + body)
        return connection

    def milliseconds(status: bytes, length: int, content: object = None) -> float:
        body, began = json.dumps(content).encode() if content else b"", time.perf_counter()
        with begin(length or len(body), body) as connection:
            if not connection.recv(12).endswith(status):
                sys.exit("A request past a limit was not refused.")
        return 1000 * (time.perf_counter() - began)

    known = [[{"value": "Ada", "label": "PER"}] * (app.KNOWN_VALUES + 1)]
    figures = {
        "bytes": milliseconds(b"413", guard.BODY_BYTES + 1),
        "texts": milliseconds(b"413", 0, {"texts": ["Ada left."] * (app.TEXTS + 1)}),
        "characters": milliseconds(b"413", 0, {"texts": ["a " * app.CHARACTERS]}),
        "known_values": milliseconds(b"413", 0, {"texts": ["Ada left."], "known": known}),
    }
    with ExitStack() as stack:
        for _ in range(guard.REQUESTS_AT_ONCE):
            stack.enter_context(begin(10))
        figures["requests"] = milliseconds(b"503", 10)
    return {f"milliseconds_to_refuse_too_many_{what}": each for what, each in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="a folder of UTF-8 .txt files, which are repeated")
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--lines", action="store_true", help="send a line of a note in a request")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    texts = [path.read_text("utf-8-sig") for path in sorted(arguments.notes.glob("*.txt"))]
    if arguments.lines:
        texts = [line for text in texts for line in text.splitlines() if line.strip()]
    model, count, workers = arguments.model, arguments.requests, arguments.workers
    every = list(itertools.islice(itertools.cycle(texts), count))
    expected, seconds = by_the_command(model, every, workers)
    # The service's start is not timed, so the command's is taken off.
    seconds -= by_the_command(model, texts[:1], workers)[1]
    figures: dict[str, object] = {"command_texts_a_second": count / seconds}
    with serving(model, workers) as (port, pid):
        cpu_before = cpu_seconds(pid)
        began, latencies, memory, tenth = time.perf_counter(), [], [], count // 10
        for first in range(0, 10 * tenth, tenth):
            part = slice(first, first + tenth)
            latencies += load(port, every[part], expected[part], tenth, arguments.clients)
            memory.append(round(resident_megabytes(pid)))
        speed = len(latencies) / (time.perf_counter() - began)
        figures |= {
            "service_texts_a_second": speed,
            "share_of_the_command": speed * seconds / count,
            "service_texts_a_cpu_second": len(latencies) / (cpu_seconds(pid) - cpu_before),
        }
        cuts = statistics.quantiles(latencies, n=100)
        figures |= {"median_seconds": cuts[49], "99th_percentile_seconds": cuts[98]}
        figures |= {"megabytes_after_each_tenth": memory} | refusals(port)
    with serving(model, workers) as (port, pid):
        for megabytes in 20, 200:
            gained = peak_under_headers(port, pid, megabytes)
            figures[f"megabytes_gained_under_{megabytes}_of_headers"] = gained
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
