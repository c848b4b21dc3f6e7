"""Times the Python package: one image beside transformers in the same process, and `map` beside the command line.

    python scripts/benchmark_python.py -m CHECKPOINT
    python scripts/benchmark_python.py -m CHECKPOINT --share 0.25       with a quarter of each folder

One image goes from a JPEG's bytes to a NumPy array of all its tokens in float32. transformers runs in BF16 on a GPU.
The folders are those of docs/performance.md. Both rates leave out the start. The command line writes up to 16 GB
under $TMPDIR; set that to /dev/shm, so that no disk holds it back.
"""

import argparse
import io
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import reference
import torch
from PIL import Image
from transformers import Glm5NextImageProcessor

import glmvis

SAMPLE = Path(__file__).resolve().parent.parent / "docs" / "sample.jpg"
PROGRAM = Path(glmvis.__file__).parent / "bin" / "glmvis"
SIZES = [(224, 224), (640, 480), (1920, 1080)]
# How many images, their format, the range of their sides, and whether they are pooled.
FOLDERS = [(2000, "jpg", 400, 800, False), (10000, "jpg", 160, 320, True), (200, "png", 900, 1920, False)]


def seconds_of(run: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - start


def median_ms(run: Callable[[bytes], object], data: bytes, seconds: float) -> float:
    for _ in range(3):
        run(data)
    times: list[float] = []
    while sum(times) < seconds:
        times.append(seconds_of(run, data))
    return 1000 * statistics.median(times)


def time_one_image(encoder: glmvis.Encoder, checkpoint: Path, seconds: float) -> None:
    on_gpu = encoder.info.backend == "cuda"
    model = reference.load(checkpoint, torch.bfloat16 if on_gpu else torch.float32, "cuda" if on_gpu else "cpu")
    processor = Glm5NextImageProcessor()

    def peer(data: bytes) -> Any:
        batch = processor(images=Image.open(io.BytesIO(data)), return_tensors="pt")
        return reference.embed(model, batch["pixel_values"], batch["image_grid_thw"]).float().cpu().numpy()

    runs: list[Callable[[bytes], object]] = [
        lambda data: encoder.encode(data).embedding,
        lambda data: encoder.encode(data, on_device=True, dtype="bf16").embedding,
        peer,
    ]
    print("\n| Image | Tokens | glmvis, ms | Left on the card in bf16 | transformers, ms | Relative difference |")
    print("|" + " --- |" * 6)
    for size in SIZES:
        file = io.BytesIO()
        Image.open(SAMPLE).resize(size).save(file, "JPEG", quality=90)
        data = file.getvalue()
        times = " | ".join(f"{median_ms(run, data, seconds):.2f}" for run in runs)
        rows = encoder.encode(data).embedding
        print(f"| {size[0]}x{size[1]} | {len(rows)} | {times} | {reference.error(rows, peer(data)):.1e} |", flush=True)


def make_images(folder: Path, count: int, extension: str, least: int, most: int) -> list[Path]:
    photograph = Image.open(SAMPLE).convert("RGB")

    def make(number: int) -> Path:
        sides = random.Random(number)
        path = folder / f"{number:05}.{extension}"
        photograph.resize((sides.randint(least, most), sides.randint(least, most))).save(
            path, quality=90, compress_level=1
        )
        return path

    with ThreadPoolExecutor() as threads:
        return list(threads.map(make, range(count)))


def time_folders(encoder: glmvis.Encoder, share: float) -> None:
    def by_command(source: Path, output: Path, pooled: bool) -> None:
        options = ["--device", encoder.info.backend, *(["--pool", "mean"] if pooled else [])]
        command = [str(PROGRAM), "encode", "-m", encoder.info.model, *options, str(source), "-o", str(output)]
        subprocess.run(command, check=True, capture_output=True)

    def by_map(paths: list[Path], pooled: bool) -> None:
        for result in encoder.map(paths, pool="mean" if pooled else None):
            assert np.isfinite(result.embedding[-1, -1])

    print("\n| Folder | `map`, images/s | Command line | Share | The command's start, s |\n|" + " --- |" * 5)
    for whole_count, extension, least, most, pooled in FOLDERS:
        count = max(2, round(whole_count * share))
        with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory() as outputs:
            paths = make_images(Path(inputs), count, extension, least, most)
            start = seconds_of(by_command, paths[0], Path(outputs, "first.npy"), pooled)
            whole = seconds_of(by_command, Path(inputs), Path(outputs, "all.npy" if pooled else "out"), pooled)
            rate, command_rate = count / seconds_of(by_map, paths, pooled), (count - 1) / (whole - start)
        name = f"{count} {extension} of {least} to {most} pixels{', pooled' if pooled else ''}"
        print(f"| {name} | {rate:.1f} | {command_rate:.1f} | {rate / command_rate:.0%} | {start:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-m", "--model", type=Path, required=True, metavar="FOLDER", help="a checkpoint folder")
    parser.add_argument(
        "--seconds", type=float, default=1, help="for each timing of one image; 0 for none (default: 1)"
    )
    parser.add_argument("--share", type=float, default=1, help="of each folder's images; 0 for none (default: 1)")
    options = parser.parse_args()
    with glmvis.Encoder(options.model) as encoder:
        print(
            f"{encoder.info.device}, {'stand-in ' if encoder.info.stand_in else ''}weights {encoder.info.fingerprint}"
        )
        if options.seconds:
            time_one_image(encoder, options.model, options.seconds)
        if options.share:
            time_folders(encoder, options.share)


if __name__ == "__main__":
    main()
