"""Stand-in weights of one block, an encoder on the CPU, and the command line to compare with."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import glmvis

ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "docs" / "sample.jpg"
PROGRAM = Path(glmvis.__file__).parent / "bin" / "glmvis"


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def save_noise(path, width=56, height=28, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(height, width, 3, seed=seed)).save(path)
    return path


def same(a, b):
    a, b = np.asarray(a), np.asarray(b)
    return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()


@pytest.fixture(scope="session")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights") / "stand-in"
    subprocess.run([PROGRAM, "synth", "--depth", "1", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def encoder(weights):
    with glmvis.Encoder(weights, device="cpu") as opened:
        yield opened


@pytest.fixture
def command(weights, tmp_path, monkeypatch):
    """Runs `glmvis encode` in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, device="cpu"):
        ended = subprocess.run([PROGRAM, "encode", "-m", weights, "--device", device, *arguments], capture_output=True)
        assert ended.returncode == status, ended.stderr

    return run


@pytest.fixture
def start_script(weights):
    """Starts Python on a script that has `glmvis` and `np`, and finds the weights by itself."""
    started = []

    def start(text):
        script = f"import glmvis, numpy as np\n{textwrap.dedent(text)}"
        environment = {**os.environ, "GLMVIS_MODEL": str(weights), "PYTHONWARNINGS": "ignore"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([sys.executable, "-u", "-c", script], env=environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
