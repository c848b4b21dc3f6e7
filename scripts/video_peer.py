"""Embeds a clip with transformers, as a user's script would, or times that beside glmvis.

    python scripts/video_peer.py CHECKPOINT CLIP OUT.npy [--dtype float32]
    python scripts/video_peer.py CHECKPOINT CLIP OUT.npy --beside build/glmvis

It runs on the GPU if there is one, and decodes with torchcodec or else with OpenCV. With --beside, each program runs
as a whole process, once to fill the page cache and then --runs times, and the median is printed.
"""

import argparse
import statistics
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path


def embed(checkpoint: Path, clip: Path, out: Path, dtype: str) -> None:
    import numpy as np
    import reference
    import torch
    from transformers.models.glm5_next.video_processing_glm5_next import Glm5NextVideoProcessor
    from transformers.video_utils import load_video

    model = reference.load(checkpoint, getattr(torch, dtype), "cuda" if torch.cuda.is_available() else "cpu")
    processor = Glm5NextVideoProcessor()
    start = time.perf_counter()
    backend = "torchcodec" if find_spec("torchcodec") else "opencv"
    frames, _ = load_video(str(clip), backend=backend, sample_indices_fn=processor.sample_frames)
    batch = processor(videos=frames, do_sample_frames=False, return_tensors="pt")
    embedding = reference.embed(model, batch["pixel_values_videos"], batch["video_grid_thw"])
    np.save(out, embedding.float().cpu().numpy())
    print(f"transformers, after start-up: {time.perf_counter() - start:.2f} s with {backend}", file=sys.stderr)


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
    for name in ("checkpoint", "clip", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--dtype", choices=["bfloat16", "float32"], default="bfloat16")
    parser.add_argument("--beside", type=Path, metavar="GLMVIS")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if not args.beside:
        embed(args.checkpoint, args.clip, args.out, args.dtype)
        return
    peer = [sys.executable, __file__, args.checkpoint, args.clip, args.out, "--dtype", args.dtype]
    own = [args.beside.resolve(), "encode", "-q", "-m", args.checkpoint, args.clip, "-o", args.out]
    theirs, ours = (median_seconds(command, args.out, args.runs) for command in (peer, own))
    print(f"transformers {theirs:.2f} s, glmvis {ours:.2f} s: {theirs / ours:.1f} times as fast")


if __name__ == "__main__":
    main()
