"""glmvis.Results reads all that `glmvis encode` stores, and never gives another input's values."""

import pickle
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, same, save_noise

import glmvis

NAMES = ["in/a.png", "in/b/line\nend.png", "in/c\udcff.png"]
QUICK = ["--min-tokens", "1"]


@pytest.fixture
def images(command):
    for seed, name in enumerate(NAMES):
        save_noise(Path(name), 28 * (seed + 1), seed=seed)


@pytest.mark.parametrize(
    ("output", "flags", "options"),
    [
        ("out/", [], {}),
        ("out/", ["--format", "json"], {"dtype": "f16"}),
        ("out/", ["--format", "raw"], {"dtype": "bf16"}),
        ("out/", ["--format", "safetensors"], {"stage": "embed"}),
        ("all.npy", [], {}),
        ("all.npy", [], {"pool": "mean", "dtype": "f16"}),
        ("all.safetensors", [], {"dtype": "bf16"}),
        ("all.raw", [], {"pool": "mean"}),
    ],
)
def test_each_store_gives_the_encoders_values(encoder, command, images, output, flags, options):
    Path("in/bad.png").write_text("text")
    command("in", "-o", output, *QUICK, *flags, *(f"--{name}={value}" for name, value in options.items()), status=1)
    stored = pickle.loads(pickle.dumps(glmvis.Results(output)))
    assert list(stored) == NAMES
    assert list(stored.failures) == ["in/bad.png"]
    assert stored.settings["min_tokens"] == 1
    for name in NAMES:
        expected = encoder.encode(name, min_tokens=1, **options)
        assert same(stored[Path(name)], expected.embedding)
        assert stored.grid_thw(name) == expected.grid_thw
    assert "in/bad.png" not in stored
    assert stored.get("in/bad.png") is None


@pytest.mark.parametrize("output", ["out/", "all.npy"])
def test_streams_keep_their_axis(command, images, output):
    command("in", "-o", output, *QUICK, "--streams", "2")
    assert [rows.shape for rows in glmvis.Results(output).values()] == [(tokens, 2, 4096) for tokens in (1, 2, 3)]


def test_a_folders_shards_are_one_mapping(command, images):
    for shard in range(2):
        command("in", "-o", "out/", *QUICK, "--shard", f"{shard}/2")
    assert list(glmvis.Results("out")) == NAMES


@pytest.mark.parametrize(("output", "file"), [("out/", "out/a.png.npy"), ("all.npy", "all.npy")])
def test_damage_is_found(command, images, output, file):
    command("in", "-o", output, *QUICK)
    with open(file, "r+b") as damaged:
        damaged.seek(1000)
        damaged.write(bytes(8))
    stored = glmvis.Results(output)
    with pytest.raises(glmvis.InputError, match="in/a.png.* is damaged"):
        stored["in/a.png"]
    assert stored[NAMES[1]].shape == (2, 4096)


def test_a_list_that_is_behind_its_matrix_is_found(command, images):
    command("in", "-o", "all.npy", *QUICK, "--pool", "mean")
    paths = Path("all.npy.paths.txt")
    lines = paths.read_bytes().splitlines(keepends=True)
    paths.write_bytes(b"".join(reversed(lines)))
    with pytest.raises(glmvis.InputError, match="damaged"):
        glmvis.Results("all.npy")["in/a.png"]
    paths.write_bytes(b"".join(lines[:2]))
    with pytest.raises(glmvis.InputError, match="list of paths"):
        glmvis.Results("all.npy")


def test_what_is_no_store_is_refused(command, images):
    with pytest.raises(FileNotFoundError):
        glmvis.Results("absent")
    for path in ("in", "in/a.png"):
        with pytest.raises(glmvis.InputError, match="no manifest"):
            glmvis.Results(path)


def test_the_first_releases_stores_open_whole(tmp_path):
    subprocess.run(["tar", "-xzf", ROOT / "tests" / "stores" / "0.1.0.tar.gz", "-C", tmp_path], check=True)
    for name, count in {"folder": 5, "shards": 4}.items():
        stored = glmvis.Results(tmp_path / name)
        assert len(stored) == count
        assert same(stored["in/100.png"], np.load(tmp_path / name / "100.png.npy"))
        assert all(rows.size for rows in stored.values())
    for name in ("all.npy", "all.safetensors", "all.raw", "stopped.npy"):
        rows = np.load(tmp_path / f"{Path(name).stem}.npy")
        paths = (tmp_path / f"{name}.paths.txt").read_text(errors="surrogateescape").splitlines()
        stored = glmvis.Results(tmp_path / name)
        assert set(stored) == set(paths)
        assert all(same(stored[path][0], row) for path, row in dict(zip(paths, rows, strict=True)).items())
