"""Runs the code in docs/python.md. A recipe is skipped where its packages are not installed."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, same, save_noise

import glmvis

PHOTOS = [f"photos/{number}.jpg" for number in range(3)]


def code_under(heading):
    page = (ROOT / "docs" / "python.md").read_text()
    return re.search(rf"^#+ {heading}.*?^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)[1]


def run(heading):
    names = {"__name__": "__main__"}
    exec(code_under(heading), names)
    return names


@pytest.fixture(scope="module")
def encoder(weights):
    """On the device that the recipes choose."""
    with glmvis.Encoder(weights) as opened:
        yield opened


@pytest.fixture(autouse=True)
def photos(weights, command, monkeypatch):
    for seed, path in enumerate(PHOTOS):
        save_noise(Path(path), 112, 112, seed)
    monkeypatch.setenv("GLMVIS_MODEL", str(weights))
    monkeypatch.setenv("HF_HOME", os.path.abspath("hf"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture
def vectors(encoder):
    return np.concatenate([result.embedding for result in encoder.map(PHOTOS, pool="mean", normalize=True)])


def test_the_first_example(capsys):
    run("Python")
    lines = capsys.readouterr().out.splitlines()
    assert (lines[0], lines[3]) == ("(16, 4096) (1, 8, 8)", "'absent.jpg': No such file or directory")


def test_stored_results(command, encoder):
    command("photos/", "-o", "out/", device="auto")
    assert same(run("Stored results")["rows"], encoder.encode(PHOTOS[0]).embedding)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_data_loader(encoder):
    pytest.importorskip("torchvision")
    for seed, name in enumerate(["cat/a.png", "dog/b.png"]):
        save_noise(Path("classes", name), seed=seed)
    names = run("A PyTorch DataLoader")
    assert same(names["features"][1:].cpu(), encoder.encode(names["images"][1], pool="mean").embedding)
    assert names["probe"].weight.grad.any()


def test_a_table(vectors):
    datasets = pytest.importorskip("datasets")
    images = [*({"bytes": Path(path).read_bytes()} for path in PHOTOS), {"bytes": b"text"}, None]
    datasets.Dataset.from_dict({"image": images}).cast_column("image", datasets.Image()).to_parquet("photos.parquet")
    run("A table")
    table = datasets.Dataset.from_parquet("embedded.parquet").remove_columns("image")[:]
    assert same(np.float32(table["embedding"][:3]), vectors)
    assert [bool(error) for error in table["error"]] == [False, False, False, True, True]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_ray_data(vectors, monkeypatch):
    # A Ray of its own, which stays on this machine. Without this file, it would ask which cloud it is in.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    monkeypatch.setenv("HOME", os.getcwd())
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    ray, parquet = pytest.importorskip("ray"), pytest.importorskip("pyarrow.parquet")
    Path("photos/bad.jpg").write_text("text")
    try:
        run("Ray Data")
    finally:
        ray.shutdown()
    table = parquet.read_table("embedded").sort_by("path").to_pydict()
    assert same(np.float32(table["embedding"][:3]), vectors)
    assert [bool(error) for error in table["error"]] == [False, False, False, True]


def test_rows_for_transformers(weights, monkeypatch):
    torch = pytest.importorskip("torch")
    pytest.importorskip("transformers.models.glm5_next")
    monkeypatch.syspath_prepend(ROOT / "scripts")
    import hand_over
    import reference

    model = hand_over.tiny_model(weights)
    config = model.config
    ids = [11, config.image_start_token_id, *[config.image_token_id] * 16, config.image_end_token_id, 22, 33]
    patches, grid = reference.preprocess(PHOTOS[0])
    logits_for = run("Rows for transformers")["logits_for"]
    with torch.inference_mode(), glmvis.Encoder(weights, precision="exact") as encoder:
        expected = model(input_ids=torch.tensor([ids]), pixel_values=patches, image_grid_thw=grid).logits
        found, of_another = (logits_for(model, encoder, path, [11], [22, 33]) for path in PHOTOS[:2])
    assert reference.error(found, expected) <= hand_over.TOLERANCE < reference.error(of_another, expected)
