"""Writes the goldens of tests/golden/cases.txt with transformers in float32, from stand-in weights.

Run it in the repository's root: python scripts/make_goldens.py build/glmvis [NAME...]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import reference
import torch

GOLDENS = Path("tests/golden")
SKETCH_SIZE = 2039


def sketch(values: torch.Tensor) -> bytes:
    """The values, added with pseudo-random signs into a few sums. tests/test_golden.c has the same function."""
    index = np.arange(values.numel(), dtype=np.uint32)
    mixed = index * np.uint32(0x9E3779B1)
    mixed = (mixed ^ (mixed >> np.uint32(15))) * np.uint32(0x85EBCA6B)
    signed = np.where(mixed >> 31, -1.0, 1.0) * values.flatten().numpy()
    return np.bincount(index % SKETCH_SIZE, signed, SKETCH_SIZE).astype("<f4").tobytes()


def write_golden(case: list[str], glmvis: Path, scratch: Path) -> None:
    name, depth, qk_gain, activations, rms_eps, block_eps, min_tokens, max_tokens = case[:8]
    _half, _where, image, second, stages = case[8:]
    weights = scratch / f"{depth}-{qk_gain}-{activations}"
    if not weights.exists():
        small = ["--small-activations"] if activations == "small" else []
        subprocess.run([glmvis, "synth", weights, "--depth", depth, "--qk-gain", qk_gain, *small], check=True)
    model = reference.load(weights, rms_norm_eps=float(rms_eps))
    for block in model.blocks:
        block.norm1.variance_epsilon = block.norm2.variance_epsilon = float(block_eps)

    limits = {"min_image_tokens": int(min_tokens), "max_image_tokens": int(max_tokens)}
    patches, grid = reference.preprocess(Path(image), **limits)
    if second != "-":
        by_frame = (-1, 3, 2, 14, 14)
        patches.view(by_frame)[:, :, 1] = reference.preprocess(Path(second), **limits)[0].view(by_frame)[:, :, 1]
    values = reference.stages(model, patches, grid)
    (GOLDENS / f"{name}.f32").write_bytes(b"".join(sketch(values[stage]) for stage in stages.split(",")))
    print(f"{name}: {len(values['output'])} tokens", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("glmvis", type=Path, help="the program; only its synth command is used")
    parser.add_argument("names", nargs="*", help="the cases to write (default: all)")
    arguments = parser.parse_args()
    cases = [line.split() for line in (GOLDENS / "cases.txt").read_text().splitlines() if not line.startswith("#")]
    with tempfile.TemporaryDirectory() as scratch:
        for case in cases:
            if not arguments.names or case[0] in arguments.names:
                write_golden(case, arguments.glmvis.resolve(), Path(scratch))


if __name__ == "__main__":
    main()
