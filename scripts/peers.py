"""The tower as an expert would run it in PyTorch, and timing on a GPU.

The tuned peer uses torch.compile, one product for gate and up, and the convolutions as products, all replayed as one
CUDA graph for each shape. Its attention is cuDNN's, or FlashAttention-3 from the package fa3-fwd.
"""

import statistics
import time
from collections.abc import Callable

import reference
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers.models.glm5_next.modeling_glm5_next import Glm5NextVisionModel
from transformers.vision_utils import get_vision_position_ids

Weights = dict[str, Tensor]
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]  # all are [images, patches, heads, 64]


def median_ms(run: Callable[[], object], seconds: float) -> float:
    """Runs back to back after a run-up, as `glmvis bench` does, so that the card is at its sustained clock."""
    end = time.perf_counter() + seconds * 2 / 3
    while time.perf_counter() < end:
        run()
        torch.cuda.synchronize()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times) < 3:
        start = time.perf_counter()
        run()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def cudnn_attention_ms(run: Callable[[], object]) -> float:
    """The time inside cuDNN's attention kernels in one run, without the gaps between launches."""
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        run()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            run()
            torch.cuda.synchronize()
    return float(sum(kernel.device_time_total for kernel in profile.key_averages() if "sdpa" in kernel.key)) / 1e3


def rms(x: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x, gain.shape, gain, 1e-5)


def linear(x: Tensor, w: Weights, name: str) -> Tensor:
    return functional.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    return functional.silu(gate.clamp(max=10)) * up.clamp(-10, 10)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.to(torch.promote_types(x.dtype, torch.float32)).chunk(2, -1)
    return torch.cat((low * cos - high * sin, high * cos + low * sin), -1).to(x.dtype)


def sdpa(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(*(x.transpose(1, 2) for x in (q, k, v))).transpose(1, 2)


@torch.library.custom_op("peers::flash3", mutates_args=())  # type: ignore[misc]
def flash3(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    from fa3_fwd_interface import flash_attn_func

    mixed: Tensor = flash_attn_func(q, k, v)
    return mixed


flash3.register_fake(lambda q, _k, _v: q.new_empty(q.shape))

ATTENTIONS: dict[str, Attention] = {"cuDNN": sdpa, "FlashAttention-3": flash3}


def block(x: Tensor, pending: Tensor, cos: Tensor, sin: Tensor, w: Weights, attend: Attention) -> tuple[Tensor, Tensor]:
    """`pending` is the last block's MLP output: adding it here lets the sum fuse with the first norm."""
    x = x + pending
    q, k, v = linear(rms(x, w["norm1.weight"]), w, "attn.qkv").unflatten(-1, (3, 16, 64)).unbind(2)
    q, k = rotate(rms(q, w["attn.q_norm.weight"]), cos, sin), rotate(rms(k, w["attn.k_norm.weight"]), cos, sin)
    x = x + linear(attend(q, k, v).flatten(2), w, "attn.proj")
    return x, linear(swiglu(linear(rms(x, w["norm2.weight"]), w, "gate_up")), w, "mlp.down_proj")


def head(x: Tensor, pending: Tensor, w: Weights) -> Tensor:
    x = linear(rms(x + pending, w["post_layernorm.weight"]).view(-1, 4096), w, "downsample")
    gain, bias = w["merger.post_projection_norm.weight"], w["merger.post_projection_norm.bias"]
    x = functional.gelu(functional.layer_norm(linear(x, w, "merger.proj"), (4096,), gain, bias))
    return linear(swiglu(linear(x, w, "gate_up")), w, "merger.down_proj")


COMPILED = torch.compile(block, dynamic=False), torch.compile(head, dynamic=False)


class Tuned:
    def __init__(self, model: Glm5NextVisionModel) -> None:
        self.model = model
        self.blocks: list[Weights] = [dict(one.state_dict()) for one in model.blocks]
        for w in self.blocks:
            for part in ("weight", "bias"):
                w[f"gate_up.{part}"] = torch.cat((w[f"mlp.gate_proj.{part}"], w[f"mlp.up_proj.{part}"]))
        w = self.rest = {name: value for name, value in model.state_dict().items() if not name.startswith("blocks")}
        w["patch_embed.proj.weight"] = w["patch_embed.proj.weight"].flatten(1)
        w["downsample.weight"] = w["downsample.weight"].permute(0, 2, 3, 1).flatten(1).contiguous()
        w["gate_up.weight"] = torch.cat((w["merger.gate_proj.weight"], w["merger.up_proj.weight"]))

    def prepare(self, patches: Tensor, grid: Tensor, attend: Attention, *, compiled: bool) -> Callable[[], Tensor]:
        """The forward pass for these images, which must be of one size, in the type of the weights and the patches."""
        angles = getattr(self.model, reference.rotary_name(self.model))(patches, get_vision_position_ids(grid[:1], 2))
        cos, sin = (values[:, None, :32].contiguous() for values in angles)
        run_block, run_head = COMPILED if compiled else (block, head)

        def forward() -> Tensor:
            x = linear(patches, self.rest, "patch_embed.proj").reshape(len(grid), -1, 1024).clone()
            pending = torch.zeros_like(x)
            for weights in self.blocks:
                x, pending = run_block(x, pending, cos, sin, weights, attend)
            out: Tensor = run_head(x, pending, self.rest)
            return out

        return forward

    def capture(self, patches: Tensor, grid: Tensor, attention: str) -> Callable[[], Tensor]:
        """A function that replays the compiled forward pass as a graph."""
        forward = self.prepare(patches, grid, ATTENTIONS[attention], compiled=True)
        graph = torch.cuda.CUDAGraph()
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            forward()
            with torch.cuda.graph(graph):
                out = forward()

        def replay(_keeps_the_inputs_alive: object = forward) -> Tensor:
            graph.replay()
            return out

        return replay
