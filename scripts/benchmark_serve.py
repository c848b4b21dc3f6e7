"""Times `glmvis serve` over loopback, from a JPEG to all its tokens as bf16, beside transformers behind FastAPI.

    python scripts/benchmark_serve.py -m CHECKPOINT

It prints Markdown tables. It needs Pillow, and for the peer torch, transformers, fastapi and uvicorn.
"""

import argparse
import io
import itertools
import random
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

SCRIPTS = Path(__file__).resolve().parent
SIZES = {"224x224": (224, 224), "640x480": (640, 480), "1920x1080": (1920, 1080)}
LARGE = (4032, 3024)
FOLDERS = {"thumbnails": (160, 320, 5000), "photographs": (400, 800, 1000)}  # least side, greatest side, images
DISTINCT_IMAGES = 100
CLIENTS = 64
CLIENTS_BESIDE_LARGE = 8
RUN_UP = 0.25  # of the time that is measured


def jpeg(width: int, height: int) -> bytes:
    file = io.BytesIO()
    Image.open(SCRIPTS.parent / "docs" / "sample.jpg").resize((width, height)).save(file, "JPEG", quality=90)
    return file.getvalue()


def folder_images(least: int, greatest: int) -> list[bytes]:
    sides = random.Random(0)
    return [jpeg(sides.randint(least, greatest), sides.randint(least, greatest)) for _ in range(DISTINCT_IMAGES)]


class Client:
    """One kept connection. It reads an answer in one call into one buffer, so that Python is not what is timed."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.answer = bytearray()

    def embed(self, file: bytes) -> None:
        request = b"POST /embed?dtype=bf16 HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(file)
        self.socket.sendall(request + file)
        received = self.socket.recv(1024)
        headers, _, start = received.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", headers)
        if not length or not headers.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"the server answered {received!r}")
        rest = int(length[1]) - len(start)
        if len(self.answer) < rest:
            self.answer = bytearray(rest)
        if self.socket.recv_into(self.answer, rest, socket.MSG_WAITALL) != rest:
            raise RuntimeError("the answer was cut short")


def load(port: int, clients: list[Iterator[bytes]], seconds: float) -> list[list[float]]:
    """Each client's times in ms, for the requests that ended within the measured time. They ask back to back."""
    begin = time.perf_counter() + RUN_UP * seconds

    def ask(files: Iterator[bytes]) -> list[float]:
        client, times = Client(port), []
        with client.socket:
            while (start := time.perf_counter()) < begin + seconds:
                client.embed(next(files))
                if begin < (end := time.perf_counter()) < begin + seconds:
                    times.append(1e3 * (end - start))
        return times

    with ThreadPoolExecutor(len(clients)) as threads:
        return list(threads.map(ask, clients))


def print_row(name: str, clients: list[list[float]], seconds: float) -> None:
    times = sorted(itertools.chain(*clients)) or [float("nan")]
    cells = (statistics.median(times), times[len(times) * 99 // 100], sum(map(len, clients)) / seconds)
    print(f"| {name} | " + " | ".join(f"{cell:.4g}" for cell in cells) + f" | {sum(map(len, clients))} |", flush=True)


def measure(name: str, server: "subprocess.Popen[str]", folders: dict[str, list[bytes]], seconds: float) -> None:
    assert server.stdin and server.stderr
    server.stdin.close()
    said = ""
    while not (ready := re.search(r"serving on \S+:(\d+)", said)):
        said += server.stderr.readline() or sys.exit(f"{name} did not start: {said}")
    port = int(ready[1])
    print(f"\n| {name} | Median, ms | 99th percentile | Images a second | Requests |\n|" + " --- |" * 5)
    for label, size in SIZES.items():
        file = jpeg(*size)
        Client(port).embed(file)
        print_row(label, load(port, [itertools.repeat(file)], seconds), seconds)
    for label, files in folders.items():
        shared = itertools.cycle(files)
        print_row(f"{CLIENTS} clients, {label}", load(port, [shared] * CLIENTS, seconds), seconds)
    clients: list[Iterator[bytes]] = [itertools.repeat(jpeg(*LARGE))]
    large, *small = load(port, clients + [itertools.repeat(jpeg(224, 224))] * CLIENTS_BESIDE_LARGE, seconds)
    print_row(f"{CLIENTS_BESIDE_LARGE} clients, 224x224", small, seconds)
    print_row("Beside them, 12 megapixels", [large], seconds)
    server.terminate()
    server.wait()


def folder_rate(encode: list[str], files: list[bytes], count: int) -> float:
    """Images a second of `glmvis encode`, in memory and without its start, which is the time of a single image."""

    def seconds_for(images: int) -> float:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as source, tempfile.TemporaryDirectory(dir="/dev/shm") as out:
            for index in range(images):
                Path(source, f"{index}.jpg").write_bytes(files[index % len(files)])
            start = time.perf_counter()
            subprocess.run([*encode, source, "-o", out], check=True, capture_output=True)
            return time.perf_counter() - start

    return count / (seconds_for(count + 1) - seconds_for(1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-m", "--model", required=True, metavar="FOLDER", help="a checkpoint in the official layout")
    parser.add_argument("--glmvis", default=str(SCRIPTS.parent / "build" / "glmvis"), metavar="PATH")
    parser.add_argument("--seconds", type=float, default=3, help="how long to time each (default: %(default)s)")
    parser.add_argument("--without-peer", action="store_true")
    options = parser.parse_args()
    folders = {label: folder_images(least, greatest) for label, (least, greatest, _) in FOLDERS.items()}
    commands = {"glmvis": [options.glmvis, "serve", "-m", options.model, "--port", "0"]}
    if not options.without_peer:
        commands["transformers, FastAPI"] = [sys.executable, str(SCRIPTS / "fastapi_peer.py"), options.model]
    pipe = subprocess.PIPE
    servers = {name: subprocess.Popen(line, stdin=pipe, stderr=pipe, text=True) for name, line in commands.items()}
    try:
        encode = [options.glmvis, "encode", "-m", options.model, "--dtype", "bf16", "-f", "safetensors"]
        for label, (_, _, count) in FOLDERS.items():
            print(f"glmvis encode, {label}: {folder_rate(encode, folders[label], count):.4g} images a second")
        for name, server in servers.items():
            measure(name, server, folders, options.seconds)
    finally:
        for server in servers.values():
            server.kill()


if __name__ == "__main__":
    main()
