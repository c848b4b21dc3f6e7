"""Sends `glmvis serve` good, bad, slow and abandoned requests, and shows its memory, descriptors and threads.

    python scripts/soak_serve.py -m WEIGHTS [--requests 100000]

It stops at the first wrong answer. Most requests end at `stage=embed`, so `glmvis synth --depth 1` on a CPU will do.
It needs pyzmq.
"""

import argparse
import base64
import http.client
import json
import random
import re
import socket
import struct
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import zmq

CLIENTS = 8
ROUNDS = 10
TIMEOUT = 2
IMAGE = b"P6\n28 28\n255\n" + random.Random(0).randbytes(3 * 28 * 28)
DATA_URL = "data:;base64," + base64.b64encode(IMAGE).decode()
EMBED = "/embed?stage=embed&"


class Client:
    def __init__(self, port: int, seed: int) -> None:
        self.port, self.name, self.random = port, f"client {seed}", random.Random(seed)
        self.kept = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self.last_used = time.monotonic()
        self.left_open: list[socket.socket] = []
        self.rank = zmq.Context.instance().socket(zmq.PULL)
        self.rank_port = self.rank.bind_to_random_port("tcp://127.0.0.1")
        self.expected = self.ask(200, EMBED, IMAGE)

    def ask(self, status: int, path: str, body: object = None) -> bytes:
        if time.monotonic() - self.last_used > TIMEOUT / 4:
            self.kept.close()  # before the server does
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        self.kept.request("GET" if body is None else "POST", path, data)
        answer = self.kept.getresponse()
        content = answer.read()
        self.last_used = time.monotonic()
        assert answer.status == status, (path, answer.status, content[:300])
        return content

    def send(self, path: str, share: float = 1) -> socket.socket:
        request = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(IMAGE)}\r\n\r\n".encode() + IMAGE
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.sendall(request[: int(share * len(request))])
        return connection

    def good(self) -> None:
        assert self.ask(200, EMBED, IMAGE) == self.expected

    def other_form(self) -> None:
        self.ask(200, EMBED + self.random.choice(["format=json&pool=mean", "format=npy", "dtype=bf16"]), IMAGE)

    def look(self) -> None:
        self.ask(200, self.random.choice(["/health", "/metrics", "/v1/models"]))

    def bad(self) -> None:
        cases: list[tuple[int, str, object]] = [
            (400, EMBED, IMAGE[: self.random.randrange(len(IMAGE))]),
            (400, EMBED + "dtype=f8", IMAGE),
            (404, f"/{self.random.random()}", IMAGE),
            (413, EMBED + "min_tokens=100000&max_tokens=120000", IMAGE),
            (400, "/v1/embeddings", {"input": "text"}),
            (400, "/v1/embeddings", self.random.randbytes(100)),
            (400, "/encode", self.part(str(self.random.random()), "data:;base64,AAAA")),
        ]
        self.ask(*self.random.choice(cases))

    def too_large(self) -> None:
        self.ask(413, EMBED, bytes(33 << 20))

    def vanish(self) -> None:
        with self.send(EMBED, self.random.choice([1, self.random.random()])) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", self.random.randrange(2), 0))

    def stall(self) -> None:
        self.left_open.append(self.send(EMBED, self.random.random()))

    def never_read(self) -> None:
        self.left_open.append(self.send("/embed?stage=patches&min_tokens=400&max_tokens=500"))

    def part(self, name: str, item: str) -> dict[str, object]:
        return {"req_id": name, "modality": "IMAGE", "num_parts": 1, "part_idx": 0, "mm_items": [item]}

    def register(self, name: str | None = None) -> None:
        body = {"req_id": name or str(self.random.random()), "receive_url": f"127.0.0.1:{self.rank_port}"}
        self.ask(200, "/scheduler_receive_url", body | {"receive_count": 1})

    def sglang(self) -> None:
        self.register(self.name)
        self.ask(200, "/encode", self.part(self.name, DATA_URL))
        assert len(self.rank.recv_multipart()[1]) == 2 * 4096

    def openai(self) -> None:
        self.ask(200, "/v1/embeddings", {"input": DATA_URL})

    def run(self, count: int) -> None:
        shares: dict[Callable[[], None], float] = {
            self.good: 40, self.other_form: 10, self.look: 5, self.bad: 30, self.vanish: 12, self.register: 2,
            self.stall: 0.5, self.never_read: 0.05, self.too_large: 0.05, self.sglang: 0.2, self.openai: 0.2,
        }  # fmt: skip
        for request in self.random.choices(list(shares), list(shares.values()), k=count):
            request()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-m", "--model", required=True, metavar="PATH")
    parser.add_argument("--glmvis", default=str(Path(__file__).resolve().parents[1] / "build/glmvis"), metavar="PATH")
    parser.add_argument("--requests", type=int, default=100_000)
    options = parser.parse_args()
    command = [options.glmvis, "serve", "-m", options.model, "--port=0", "--sglang", "--min-tokens=1"]
    server = subprocess.Popen([*command, f"--timeout={TIMEOUT}", "--max-memory=256"], stderr=subprocess.PIPE, text=True)
    try:
        assert server.stderr
        port = next(int(line.rpartition(":")[2]) for line in server.stderr if "serving on" in line)
        clients, share = [Client(port, seed) for seed in range(CLIENTS)], options.requests // ROUNDS // CLIENTS
        print("| Requests | Resident MB | Descriptors | Threads |\n| --- | --- | --- | --- |")
        for done in range(1, ROUNDS + 1):
            with ThreadPoolExecutor(CLIENTS) as threads:
                list(threads.map(Client.run, clients, [share] * CLIENTS))
            time.sleep(TIMEOUT + 5)  # the server drops what was left open, and its idle connections to ranks
            status = dict(re.findall(r"(\w+:)\s+(\d+)", Path(f"/proc/{server.pid}/status").read_text()))
            descriptors = len(list(Path(f"/proc/{server.pid}/fd").iterdir()))
            megabytes = int(status["RssAnon:"]) * 1024 / 1e6
            print(f"| {done * share * CLIENTS} | {megabytes:.0f} | {descriptors} | {status['Threads:']} |", flush=True)
            for client in clients:
                while client.left_open:
                    client.left_open.pop().close()
        metrics = clients[0].ask(200, "/metrics").decode().splitlines()
        print("\n".join(line for line in metrics if not line.startswith("#") and "duration" not in line))
        server.terminate()
        print(f"{server.communicate()[1]}It ended with status {server.returncode}.")
    finally:
        server.kill()


if __name__ == "__main__":
    main()
