"""Runs the glmvis program for the scripts that check it against transformers."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NoReturn

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import safe_open

REPOSITORY = "zai-org/GLM-5.3-Flash"
BUILT_PROGRAM = Path(__file__).resolve().parent.parent / "build" / "glmvis"


def cannot_run(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    raise SystemExit(2)


def add_program_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m",
        "--model",
        default=os.environ.get("GLMVIS_MODEL"),
        metavar="FOLDER",
        help="a checkpoint folder in the official layout (default: $GLMVIS_MODEL, then what `glmvis pull` downloaded)",
    )
    default = str(BUILT_PROGRAM) if BUILT_PROGRAM.exists() else "glmvis"
    parser.add_argument("--glmvis", default=default, metavar="PATH", help="the program (default: %(default)s)")


def find_checkpoint(folder: str | None) -> Path:
    config = str(Path(folder, "config.json")) if folder else try_to_load_from_cache(REPOSITORY, "config.json")
    if not isinstance(config, str):
        cannot_run("no weights were found; run `glmvis pull`, or name a checkpoint folder with -m")
    if not Path(config).is_file():
        cannot_run(f"{folder!r} is not a folder with a config.json, which transformers needs; run `glmvis pull`")
    return Path(config).parent


class Program:
    """glmvis with one checkpoint."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.path: str = options.glmvis
        self.checkpoint = find_checkpoint(options.model)
        self.recorded: dict[str, Any] = {}

    def encode(self, image: Path, *options: str) -> torch.Tensor:
        """The values that `glmvis encode` gives."""
        return self.tensors(image, *options)["image_embeds"]

    def tensors(self, image: Path, *options: str) -> dict[str, torch.Tensor]:
        """All that `glmvis encode` writes. Its failure ends the script."""
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "out.safetensors")
            command = [self.path, "encode", "-m", str(self.checkpoint), "-o", str(output), *options, "--", str(image)]
            try:
                subprocess.run(command, check=True, capture_output=True, text=True)
            except subprocess.CalledProcessError as failed:
                cannot_run(failed.stderr.strip() or str(failed))
            except OSError as failed:
                cannot_run(f"cannot run {self.path!r}: {failed.strerror}; run make, or name the program with --glmvis")
            with safe_open(output, "pt") as file:
                self.recorded = json.loads(file.metadata()["glmvis"])
                return {name: file.get_tensor(name).clone() for name in list(file.keys())}

    def describe_weights(self) -> str:
        """After a run that used them."""
        return f"{'stand-in weights' if self.recorded['stand_in'] else 'weights'} {self.recorded['weights']}"
