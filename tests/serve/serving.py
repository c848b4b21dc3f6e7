"""A real server on loopback, with one block of stand-in weights, and what its tests send it."""

import base64
import contextlib
import http.client
import json
import os
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD", ROOT / "build")).resolve()
GLMVIS = BUILD / "glmvis"


def stand_in() -> str:
    script = f'source "{ROOT}/tests/cli/harness.sh" && stand_in'
    return subprocess.check_output(["bash", "-c", script], env=os.environ | {"BUILD": str(BUILD)}, text=True).strip()


def picture(width: int, height: int, seed: int = 0) -> bytes:
    return b"P6\n%d %d\n255\n" % (width, height) + random.Random(seed).randbytes(3 * width * height)


def data_url(file: bytes) -> str:
    return "data:image/x-portable-pixmap;base64," + base64.b64encode(file).decode()


def encode(file: bytes, *options: str) -> bytes:
    """The values that the command line gives."""
    command = [str(GLMVIS), "encode", "-m", stand_in(), "-", "-f", "raw", *options]
    return subprocess.run(command, input=file, capture_output=True, check=True).stdout


def until(condition: Callable[[], object]) -> None:
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


class Server:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stderr
        self.process = process
        self.url = next(line.split()[-1] for line in process.stderr if "serving on" in line)
        self.port = int(self.url.rpartition(":")[2])

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def get(self, path: str) -> str:
        with contextlib.closing(self.connect()) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def post(self, path: str, body: object) -> tuple[int, Any]:
        with contextlib.closing(self.connect()) as connection:
            connection.request("POST", path, json.dumps(body))
            answer = connection.getresponse()
            return answer.status, json.load(answer)

    def metric(self, name: str) -> float:
        lines = (line.split() for line in self.get("/metrics").splitlines())
        return next((float(words[1]) for words in lines if words[0] == f"glmvis_{name}"), 0)


@contextlib.contextmanager
def serving(*options: str) -> Iterator[Server]:
    command = [str(GLMVIS), "serve", "-m", stand_in(), "--port", "0", *options]
    environment = {name: value for name, value in os.environ.items() if name != "GLMVIS_API_KEY"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Server(process)
            process.terminate()
            said = process.communicate(timeout=60)[1]
            assert process.returncode == 0, said
        finally:
            process.kill()
