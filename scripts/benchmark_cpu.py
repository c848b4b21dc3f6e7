"""Times the tower in glmvis and in transformers on the CPU, and measures how far each is from float32.

    python scripts/benchmark_cpu.py -m CHECKPOINT 224 vga 224x64 1080p

It prints Markdown tables. Each time is the median of three or more runs after a first. OMP_NUM_THREADS sets the threads
of both programs.
"""

import argparse
import statistics
import timeit
from functools import partial

import reference
import torch
from benchmark import WORKLOADS, Row, bench, encode, picture, print_table
from program import Program, add_program_options

PEERS = {"transformers, float32": torch.float32, "transformers, BF16": torch.bfloat16}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS, metavar="WORKLOAD", help=" ".join(WORKLOADS))
    add_program_options(parser)
    options = parser.parse_args()
    glmvis = Program(options)
    models = {peer: reference.load(glmvis.checkpoint, dtype) for peer, dtype in PEERS.items()}
    print(f"{torch.get_num_threads()} threads, torch {torch.__version__}")

    times: list[Row] = []
    errors: list[Row] = []
    for name in options.workloads:
        width, height, images = WORKLOADS[name]
        image = picture(width, height)
        patches, grid = reference.preprocess(image)
        seconds, found = {}, {}
        for peer, model in models.items():
            run = partial(reference.embed, model, patches.repeat(images, 1).to(PEERS[peer]), grid.repeat(images, 1))
            found[peer] = run().chunk(images)[0]
            seconds[peer] = statistics.median(timeit.repeat(run, number=1, repeat=3))
        for precision in ("exact", "half"):
            flags = ("--device", "cpu", "--precision", precision)
            found[f"glmvis, {precision}"] = encode(glmvis, image, *flags)
            seconds[f"glmvis, {precision}"] = bench(glmvis, [name], 0.5, *flags)[0]["ms"] / 1e3
        expected = found.pop("transformers, float32")
        times.append({"Seconds": name, **seconds})
        errors.append({"Error": name, **{who: reference.error(values, expected) for who, values in found.items()}})
    print_table(times)
    print_table(errors)


if __name__ == "__main__":
    main()
