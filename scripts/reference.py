"""transformers' GLM-5.3-Flash vision tower, as the reference that the other scripts share."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers.image_utils import load_image
from transformers.models.glm5_next.configuration_glm5_next import Glm5NextVisionConfig
from transformers.models.glm5_next.image_processing_glm5_next import Glm5NextImageProcessor
from transformers.models.glm5_next.modeling_glm5_next import Glm5NextVisionModel, Glm5NextVisionRotaryEmbedding

PREFIX = "model.visual."


def rotary_name(model: Glm5NextVisionModel) -> str:
    """The attribute that holds the tower's rotary embedding, which differs between releases of transformers."""
    return next(name for name, child in model.named_children() if isinstance(child, Glm5NextVisionRotaryEmbedding))


def load(folder: Path, dtype: torch.dtype = torch.float32, device: str = "cpu", **changes: Any) -> Glm5NextVisionModel:
    """The tower of a checkpoint folder, of which only config.json and the tower's shards need be present.

    `changes` replace settings of its vision_config.
    """
    settings = json.loads((folder / "config.json").read_text())["vision_config"] | changes
    config = Glm5NextVisionConfig(**{key: value for key, value in settings.items() if key != "model_type"})
    config._attn_implementation = "sdpa"
    with torch.device("meta"):
        model = Glm5NextVisionModel(config)
    setattr(model, rotary_name(model), Glm5NextVisionRotaryEmbedding(config))  # no checkpoint holds its buffers
    tensors: dict[str, torch.Tensor] = {}
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt", device=device) as file:
            names = [name for name in list(file.keys()) if name.startswith(PREFIX)]
            tensors |= {name.removeprefix(PREFIX): file.get_tensor(name).to(dtype) for name in names}
    model.load_state_dict(tensors, assign=True)  # model.to(dtype) would also round the rotary frequencies
    model.to(device).eval()
    return model


def preprocess(image: Any, **limits: int) -> tuple[torch.Tensor, torch.Tensor]:
    """`pixel_values` and `image_grid_thw` of a path or a PIL image. Limits: min_image_tokens, max_image_tokens."""
    picture = load_image(str(image) if isinstance(image, Path) else image)
    batch = Glm5NextImageProcessor()(images=picture, return_tensors="pt", **limits)
    return batch["pixel_values"], batch["image_grid_thw"]


@torch.inference_mode()
def embed(model: Glm5NextVisionModel, patches: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
    """The embedding, [tokens, 4096]."""
    torch.backends.cudnn.allow_tf32 = False  # float32 must mean float32 in the two convolutions
    embedding: torch.Tensor = model(patches.to(model.device), grid.to(model.device)).pooler_output
    return embedding


def stage_modules(model: Glm5NextVisionModel) -> Iterator[tuple[str, torch.nn.Module]]:
    """The module that ends each value of glmvis's --stage."""
    yield "embed", model.patch_embed
    yield from ((f"block:{index}", block) for index, block in enumerate(model.blocks))
    yield "downsample", model.downsample
    yield "output", model.merger


def stages(model: Glm5NextVisionModel, patches: torch.Tensor, grid: torch.Tensor) -> dict[str, torch.Tensor]:
    """The values at every stage, on the CPU, by the names that --stage takes."""
    values = {"patches": patches}
    names = {module: name for name, module in stage_modules(model)}

    def keep(module: torch.nn.Module, _inputs: Any, output: torch.Tensor) -> None:
        values[names[module]] = output.flatten(1).cpu()

    hooks = [module.register_forward_hook(keep) for module in names]
    try:
        embed(model, patches, grid)
    finally:
        for hook in hooks:
            hook.remove()
    return values


def error(candidate: Any, reference: Any) -> float:
    """Relative L2 error over the whole array."""
    found, expected = (torch.as_tensor(values).cpu().double() for values in (candidate, reference))
    return float((found - expected).norm() / expected.norm())
