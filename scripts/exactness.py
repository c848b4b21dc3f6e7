"""Measures how far `--precision exact` and transformers in float32 are from each other and from float64, on a GPU.

    python scripts/exactness.py -m CHECKPOINT

It prints a Markdown table: the checkpoint at several sizes, and then harsh variations of it. It needs the
Python package.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import peers
import reference
import torch
from benchmark import WORKLOADS, Row, packed, picture, print_table
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor

import glmvis

Variation = Callable[[str, Tensor], Tensor]


def scaled(factor: float, *parts: str) -> Variation:
    return lambda name, values: values * factor if any(part in name for part in parts) else values


INTO_THE_RESIDUAL = ("patch_embed", "attn.proj", "mlp.down_proj")
VARIATIONS: dict[str, Variation] = {
    "Residuals times 1e5": scaled(1e5, *INTO_THE_RESIDUAL),
    "Residuals times 1e-4": scaled(1e-4, *INTO_THE_RESIDUAL),
    "Scores times 25 in two blocks": scaled(5, *(f"blocks.{i}.attn.{x}_norm" for i in (0, 1) for x in "qk")),
    "Weights of 24 bits": lambda _, values: values.float() * 1.0012345,
}


def attend_by_head(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """In float64 PyTorch keeps all the scores, and a large image's would not fit."""
    return torch.cat([peers.sdpa(*heads) for heads in zip(*(x.split(1, 2) for x in (q, k, v)), strict=True)], 2)


def measure(checkpoint: Path, images: dict[str, Image.Image]) -> list[Row]:
    single = reference.load(checkpoint, torch.float32, "cuda")
    # transformers would do its norms and rotations in float32, whatever the weights' type.
    double = peers.Tuned(reference.load(checkpoint, torch.float64, "cuda"))
    encoder = glmvis.Encoder(checkpoint, "cuda", "exact")
    rows = []
    for name, image in images.items():
        found = encoder.encode(image).embedding
        theirs = reference.embed(single, *packed([image], torch.float32))
        true = double.prepare(*packed([image], torch.float64), attend_by_head, compiled=False)()
        rows.append({
            "Case": name,
            "glmvis to transformers": reference.error(found, theirs),
            "glmvis to float64": reference.error(found, true),
            "transformers to float64": reference.error(theirs, true),
        })  # fmt: skip
    return rows


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-m", "--model", type=Path, required=True, metavar="FOLDER", help="a checkpoint folder")
    checkpoint = parser.parse_args().model
    images = {name: picture(*WORKLOADS[name][:2]) for name in ("224", "vga", "1080p", "12mp")}
    rows = measure(checkpoint, images | {"Flat colour, 1080p": Image.new("RGB", (1920, 1080), "teal")})

    tensors = reference.load(checkpoint, torch.bfloat16).state_dict()
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(checkpoint / "config.json", folder)
        for case, vary in VARIATIONS.items():
            varied = {reference.PREFIX + name: vary(name, values) for name, values in tensors.items()}
            save_file(varied, Path(folder, "model.safetensors"))
            rows += measure(Path(folder), {case: images["vga"]})
    print_table(rows)


if __name__ == "__main__":
    main()
