"""Times the tower in glmvis and in PyTorch peers on one GPU, and measures how far each is from float32.

    python scripts/benchmark.py -m CHECKPOINT --chart docs/performance.svg
    python scripts/benchmark.py -m CHECKPOINT --exact 224 vga 1080p       float32 beside transformers in float32

It prints Markdown tables. The peers are transformers as it ships, in BF16, and the tuned PyTorch of peers.py with
each of its attentions. FlashAttention-3 needs a Hopper card and `pip install fa3-fwd`; --without leaves one out.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import peers
import reference
import torch
from PIL import Image
from program import Program, add_program_options

SAMPLE = Path(__file__).resolve().parent.parent / "docs" / "sample.jpg"
WORKLOADS = {  # width, height, images
    "224": (224, 224, 1), "448": (448, 448, 1), "vga": (640, 480, 1), "1024": (1024, 1024, 1),
    "1080p": (1920, 1080, 1), "12mp": (4032, 3024, 1), "224x64": (224, 224, 64), "vgax16": (640, 480, 16),
}  # fmt: skip
MIXED_SIZES = [(160 + 97 * i % 640, 160 + 211 * i % 640) for i in range(24)]
# Odd grids from 16 to 8000 tokens, in cells.
SWEEP_SIDES = sorted({round(5 * 1.07**i) for i in range(43)})
SWEEP_GRIDS = [(4, 4), *((side + 1 + side % 2, side - 1) for side in SWEEP_SIDES), (125, 64)]

Row = dict[str, Any]


def bench(glmvis: Program, workloads: list[str], seconds: float, *options: str) -> list[Row]:
    command = [glmvis.path, "bench", "-m", str(glmvis.checkpoint), "--json", "--seconds", str(seconds)]
    lines = subprocess.run([*command, *options, *workloads], check=True, stdout=subprocess.PIPE).stdout
    return [json.loads(line) for line in lines.splitlines()]


def picture(width: int, height: int) -> Image.Image:
    return Image.open(SAMPLE).resize((width, height))


def encode(glmvis: Program, image: Image.Image, *options: str) -> torch.Tensor:
    with tempfile.NamedTemporaryFile(suffix=".bmp") as file:
        image.save(file.name)
        return glmvis.encode(Path(file.name), *options)


def packed(images: list[Image.Image], dtype: torch.dtype, copies: int = 1) -> tuple[torch.Tensor, torch.Tensor]:
    patches, grids = zip(*map(reference.preprocess, images), strict=True)
    return torch.cat(patches * copies).to("cuda", dtype), torch.cat(grids * copies).cuda()


def print_table(rows: list[Row]) -> None:
    print("\n| " + " | ".join(rows[0]) + " |\n|" + " --- |" * len(rows[0]))
    for row in rows:
        cells = (f"{value:.4g}" if isinstance(value, float) else value for value in row.values())
        print("| " + " | ".join(cells) + " |", flush=True)


def compare_exact(glmvis: Program, names: list[str], seconds: float) -> None:
    model = reference.load(glmvis.checkpoint, torch.float32, "cuda")
    rows = []
    for name in names:
        width, height, images = WORKLOADS[name]
        run = partial(reference.embed, model, *packed([picture(width, height)], torch.float32, images))
        rows.append({
            "Workload": name,
            "transformers, ms": peers.median_ms(run, seconds),
            "glmvis, ms": bench(glmvis, [name], seconds, "--precision", "exact")[0]["ms"],
        })  # fmt: skip
    print_table(rows)


def compare_half(glmvis: Program, names: list[str], attentions: list[str], seconds: float) -> list[Row]:
    exact, stock = (reference.load(glmvis.checkpoint, dtype, "cuda") for dtype in (torch.float32, torch.bfloat16))
    tuned = peers.Tuned(stock)
    times, errors, steps, with_cudnn = [], [], [], []
    for name in names:
        width, height, images = WORKLOADS[name]
        image = picture(width, height)
        batch = packed([image], torch.bfloat16, images)
        runs: dict[str, Callable[[], torch.Tensor]] = {"transformers": partial(reference.embed, stock, *batch)}
        runs |= {attention: tuned.capture(*batch, attention) for attention in attentions}
        times.append({"Workload": name} | {peer: peers.median_ms(run, seconds) for peer, run in runs.items()})
        times[-1]["Tuned PyTorch"] = min(times[-1][attention] for attention in attentions)
        with_cudnn.append(runs["cuDNN"])
        steps.append(bench(glmvis, [name], seconds, "--profile")[0])
        times[-1]["glmvis"] = steps[-1]["ms"]

        expected = reference.embed(exact, *packed([image], torch.float32))
        found = {peer: run()[: len(expected)] for peer, run in runs.items()} | {"glmvis": encode(glmvis, image)}
        errors.append({"Error": name} | {who: reference.error(values, expected) for who, values in found.items()})

    for kernels in ("general", "portable"):
        for row, result in zip(times, bench(glmvis, names, seconds, "--kernels", kernels), strict=True):
            row[f"glmvis, {kernels}"] = result["ms"]
    print_table(times)
    print_table(errors)
    print_table([{"ms": row["workload"]} | {step: of["ms"] for step, of in row["steps"].items()} for row in steps])

    mixed = "+".join(f"{width}x{height}x1" for width, height in MIXED_SIZES)
    batch = packed([picture(*size) for size in MIXED_SIZES], torch.bfloat16)
    with_cudnn.append(partial(reference.embed, stock, *batch))
    cudnn_ms = [peers.cudnn_attention_ms(run) for run in with_cudnn]  # last, as the profiler slows later launches
    bounded = [row["steps"]["attention"] for row in steps + bench(glmvis, [mixed], seconds, "--profile")]
    general = bench(glmvis, [*names, mixed], seconds / 2, "--profile", "--kernels", "general")
    print_table([
        {"Attention, TFLOP/s": name, "cuDNN": own["tflops"] * own["ms"] / ms, "glmvis": own["tflops"],
         "glmvis, general": other["steps"]["attention"]["tflops"]}
        for name, ms, own, other in zip([*names, "mixed"], cudnn_ms, bounded, general, strict=True)
    ])  # fmt: skip
    return times


def draw(path: Path, times: list[Row], sweep: list[Row]) -> None:
    from matplotlib import pyplot

    pyplot.rcParams.update({"svg.fonttype": "none", "axes.spines.top": False, "axes.spines.right": False})
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 3.6), layout="constrained", width_ratios=(3, 2))
    for index, (who, colour) in enumerate({"transformers": "0.75", "Tuned PyTorch": "0.45", "glmvis": "C0"}.items()):
        places = [i + 0.28 * (index - 1) for i in range(len(times))]
        bars = left.bar(places, [row["Tuned PyTorch"] / row[who] for row in times], 0.28, color=colour, label=who)
    left.bar_label(bars, fmt="%.2f")
    left.set_xticks(range(len(times)), [row["Workload"] for row in times])
    left.set(title="Speed, as a multiple of tuned PyTorch's with its fastest attention", ylim=(0, 1.8))
    left.legend(ncols=3, frameon=False, loc="upper left")
    right.semilogx([row["patches"] / 4 for row in sweep], [row["tflops"] for row in sweep], ".-")
    right.set(title="glmvis on one image", xlabel="tokens", ylabel="TFLOP/s", ylim=(0, None))
    figure.savefig(path, metadata={"Date": None})


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help=f"default: {' '.join(WORKLOADS)}")
    add_program_options(parser)
    parser.add_argument("--exact", action="store_true", help="compare in float32")
    others = [attention for attention in peers.ATTENTIONS if attention != "cuDNN"]
    parser.add_argument("--without", action="append", default=[], choices=others, help="leave out this attention")
    parser.add_argument("--seconds", type=float, default=1.5, help="how long to time each (default: %(default)s)")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also sweep the sizes, and draw both")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {unknown.pop()!r}")
    names, glmvis = options.workloads or list(WORKLOADS), Program(options)
    torch._dynamo.config.recompile_limit = 64
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    if options.exact:
        return compare_exact(glmvis, names, options.seconds)
    attentions = [attention for attention in peers.ATTENTIONS if attention not in options.without]
    times = compare_half(glmvis, names, attentions, options.seconds)
    if options.chart:
        draw(options.chart, times, bench(glmvis, [f"{28 * x}x{28 * y}x1" for x, y in SWEEP_GRIDS], 0.3))


if __name__ == "__main__":
    main()
