"""Embeds a clip or a PDF with transformers, as a user's script would, or times that beside glmvis.

    python scripts/media_peer.py CHECKPOINT INPUT OUT.npy [--dtype float32]
    python scripts/media_peer.py CHECKPOINT INPUT OUT.npy --beside build/glmvis

It runs on the GPU if there is one. A clip is decoded with torchcodec or else with OpenCV. A PDF is rendered with
pdf2image on all cores, and each page's rows are pooled. With --beside, each program runs as a whole process, once to
fill the page cache and then --runs times, and the median is printed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def embed_clip(model: Any, clip: Path) -> Any:
    import reference
    from transformers.models.glm5_next.video_processing_glm5_next import Glm5NextVideoProcessor
    from transformers.video_utils import load_video

    processor = Glm5NextVideoProcessor()
    backend = "torchcodec" if find_spec("torchcodec") else "opencv"
    frames, _ = load_video(str(clip), backend=backend, sample_indices_fn=processor.sample_frames)
    batch = processor(videos=frames, do_sample_frames=False, return_tensors="pt")
    return reference.embed(model, batch["pixel_values_videos"], batch["video_grid_thw"])


def embed_pages(model: Any, pdf: Path) -> Any:
    import reference
    import torch
    from pdf2image import convert_from_path

    # Without a folder, its processes block on their pipes and take turns.
    with tempfile.TemporaryDirectory() as folder:
        cores = len(os.sched_getaffinity(0))
        pages = convert_from_path(pdf, dpi=150, use_cropbox=True, thread_count=cores, output_folder=folder)
        return torch.stack([reference.embed(model, *reference.preprocess(page)).float().mean(0) for page in pages])


def embed(checkpoint: Path, source: Path, out: Path, dtype: str) -> None:
    import numpy as np
    import reference
    import torch

    model = reference.load(checkpoint, getattr(torch, dtype), "cuda" if torch.cuda.is_available() else "cpu")
    start = time.perf_counter()
    embedding = (embed_pages if source.suffix == ".pdf" else embed_clip)(model, source)
    np.save(out, embedding.float().cpu().numpy())
    print(f"transformers, after start-up: {time.perf_counter() - start:.2f} s", file=sys.stderr)


def median_seconds(command: list[str | Path], out: Path, runs: int) -> float:
    times = []
    for _ in range(1 + runs):
        out.unlink(missing_ok=True)
        start = time.perf_counter()
        subprocess.run(command, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("checkpoint", "source", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--beside", type=Path, metavar="GLMVIS")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if not args.beside:
        embed(args.checkpoint, args.source, args.out, args.dtype)
        return
    peer = [sys.executable, __file__, args.checkpoint, args.source, args.out, "--dtype", args.dtype]
    own = [args.beside.resolve(), "encode", "-q", "-m", args.checkpoint, args.source, "-o", args.out, "--overwrite"]
    own += ["--pool", "mean"] if args.source.suffix == ".pdf" else []
    theirs, ours = (median_seconds(command, args.out, args.runs) for command in (peer, own))
    print(f"transformers {theirs:.2f} s, glmvis {ours:.2f} s: {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
