"""Checks glmvis against transformers in float32, stage by stage, on your weights and images.

    python scripts/verify.py photo.jpg scan.png               the weights that glmvis finds by itself
    python scripts/verify.py -m CHECKPOINT --every-block *.jpg

It runs glmvis on the GPU in both precisions if there is one, and otherwise on the CPU. Exit status: 0 if the
patches are equal and every stage is within its tolerance, 1 if not, and 2 if the check could not run.
"""

import argparse
from pathlib import Path

import reference
import torch
from program import Program, add_program_options, cannot_run

# Stand-in weights keep within 1.5e-5 in exact precision, and the real tower is reported to magnify rounding more.
# 16-bit runs have the provisional default of `glmvis compare`.
TOLERANCES = {"exact": 5e-5, "half": 0.1}
# One row may be this many times worse than the tolerance, but never worse than the limit.
ROW_FACTOR, ROW_LIMIT = 10, 0.5


def worst_row_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    return float(((found - expected).norm(dim=1) / expected.norm(dim=1)).max())


def chosen_stages(depth: int, every_block: bool) -> list[str]:
    blocks = range(depth) if every_block else sorted({0, *range(3, depth, 4), depth - 1})
    return ["embed", *(f"block:{index}" for index in blocks), "downsample", "output"]


def check_image(image: Path, model: torch.nn.Module, glmvis: Program, options: argparse.Namespace) -> bool:
    # transformers ignores transparency, so glmvis is told to do the same.
    shared = ["--max-tokens", str(options.max_tokens), "--background", "drop"]
    found_patches = glmvis.encode(image, *shared, "--stage", "patches")
    try:
        patches, grid = reference.preprocess(image, max_image_tokens=options.max_tokens)
    except (OSError, ValueError) as failed:
        cannot_run(f"transformers cannot read {str(image)!r}: {failed}; convert it to PNG")
    print(f"\n{str(image)!r}: {len(patches) // 4} tokens")
    if not torch.equal(found_patches, patches):
        print("  FAIL: the patches differ, so the image was decoded differently; see docs/images.md")
        return False
    print("  The patches are equal. Relative L2 error overall, and of the worst row:")
    print(f"  {'stage':<12}{'largest':>9}" + "".join(f"{precision:>24}" for precision in options.precisions))

    expected = reference.stages(model, patches, grid)
    runs = {
        precision: glmvis.tensors(
            image, *shared, "--device", options.device, "--precision", precision, "--stage", "all"
        )
        for precision in options.precisions
    }
    passed = True
    for stage in chosen_stages(len(model.blocks), options.every_block):
        line = f"  {stage:<12}{float(expected[stage].abs().max()):9.1f}"
        for precision, stages in runs.items():
            found = stages[stage]
            error, row_error = reference.error(found, expected[stage]), worst_row_error(found, expected[stage])
            tolerance = getattr(options, f"{precision}_tolerance")
            within = error <= tolerance and row_error <= min(ROW_FACTOR * tolerance, ROW_LIMIT)  # false for NaN
            line += f"{'' if within else 'FAIL':>6}{error:9.1e}{row_error:9.1e}"
            passed &= within
        print(line, flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", nargs="+", type=Path)
    add_program_options(parser)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--max-tokens", type=int, default=8000, metavar="N", help="lower it to be quick on a CPU")
    parser.add_argument("--every-block", action="store_true", help="check each block, not only every fourth")
    for precision, tolerance in TOLERANCES.items():
        parser.add_argument(
            f"--{precision}-tolerance", type=float, default=tolerance, metavar="X", help="default: %(default)s"
        )
    options = parser.parse_args()
    options.precisions = ["exact"] if options.device == "cpu" else list(TOLERANCES)

    glmvis = Program(options)
    # A small run first, so that glmvis explains any fault of the weights or the device before the long work.
    glmvis.encode(options.images[0], "--device", options.device, "--max-tokens", "16", "--stage", "embed")
    model = reference.load(glmvis.checkpoint, device=options.device if torch.cuda.is_available() else "cpu")
    print(f"glmvis on {options.device}, transformers on {model.device}, {glmvis.describe_weights()}")
    failures = sum(not check_image(image, model, glmvis, options) for image in options.images)
    print(f"\n{len(options.images) - failures} of {len(options.images)} images pass")
    return 1 if failures else 0


if __name__ == "__main__":
    raise SystemExit(main())
