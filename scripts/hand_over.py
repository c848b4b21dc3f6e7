"""Shows that glmvis's rows in `inputs_embeds` give the same logits as passing the image to transformers.

    python scripts/hand_over.py -m CHECKPOINT photo.jpg

The language model is tiny and random, but has the real one's width, token ids and kinds of layer. The tower is the
checkpoint's. Exit status: 0 if the logits agree, 1 if not, and 2 if the check could not run.
"""

import argparse
from pathlib import Path

import reference
import torch
from program import Program, add_program_options
from transformers import Glm5NextConfig, Glm5NextForConditionalGeneration

TOLERANCE = 1e-4
# Four layers, so that both linear and sparse attention, and both dense and expert MLPs, take part.
TINY_TEXT_MODEL = {
    "hidden_size": 4096, "num_hidden_layers": 4, "intermediate_size": 64,
    "moe_intermediate_size": 32, "n_routed_experts": 4, "num_experts_per_tok": 2,
    "num_attention_heads": 2, "num_key_value_heads": 2, "kv_lora_rank": 32, "q_lora_rank": 32,
    "v_head_dim": 32, "qk_nope_head_dim": 32, "index_head_dim": 32, "index_n_heads": 2,
    "linear_head_dim": 32, "linear_num_heads": 2,
}  # fmt: skip
LOGITS = 1024  # of the vocabulary's 154,880, which would take another 2.5 GB


def with_image_rows(
    model: Glm5NextForConditionalGeneration, input_ids: torch.Tensor, rows: torch.Tensor
) -> torch.Tensor:
    """The hand-over: the prompt's embeddings, with glmvis's rows in the places of its image tokens."""
    inputs_embeds = model.get_input_embeddings()(input_ids)
    inputs_embeds[input_ids == model.config.image_token_id] = rows.to(inputs_embeds)
    return inputs_embeds


def tiny_model(checkpoint: Path) -> Glm5NextForConditionalGeneration:
    tower = reference.load(checkpoint)
    torch.manual_seed(0)
    with torch.device("meta"):
        model = Glm5NextForConditionalGeneration(
            Glm5NextConfig(text_config=TINY_TEXT_MODEL, vision_config=tower.config)
        )
    model.model.language_model = type(model.model.language_model)(model.config.text_config)
    model.model.visual = tower
    model.lm_head = torch.nn.Linear(model.config.text_config.hidden_size, LOGITS, bias=False)
    return model.eval()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("image", type=Path)
    add_program_options(parser)
    options = parser.parse_args()
    glmvis = Program(options)
    rows = glmvis.encode(options.image, "--precision", "exact", "--background", "drop")

    model = tiny_model(glmvis.checkpoint)
    config = model.config
    image_ids = [config.image_start_token_id, *[config.image_token_id] * len(rows), config.image_end_token_id]
    input_ids = torch.tensor([[11, 22, 33, *image_ids, 44, 55, 66]])
    patches, grid = reference.preprocess(options.image)
    with torch.inference_mode():
        expected = model(input_ids=input_ids, pixel_values=patches, image_grid_thw=grid).logits
        found = model(inputs_embeds=with_image_rows(model, input_ids, rows)).logits
        control = model(inputs_embeds=with_image_rows(model, input_ids, rows.flip(0))).logits

    error, control_error = reference.error(found, expected), reference.error(control, expected)
    same_choices = int((found.argmax(-1) == expected.argmax(-1)).sum())
    print(f"{len(rows)} image tokens, {glmvis.describe_weights()}")
    print(f"Relative L2 error of the logits: {error:.1e} (tolerance {TOLERANCE:.0e})")
    print(f"The same likeliest token at {same_choices} of {input_ids.numel()} positions")
    print(f"As a control, with the rows in reverse order: {control_error:.1e}")
    return 0 if error <= TOLERANCE < control_error else 1


if __name__ == "__main__":
    raise SystemExit(main())
