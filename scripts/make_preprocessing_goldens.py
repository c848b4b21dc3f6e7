"""Writes what transformers' processors make of synthetic input, for tests/test_preprocessing.c.

    python scripts/make_preprocessing_goldens.py

The files go to tests/golden/, and the first line of each names its columns.
"""

import random
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers.models.glm5_next.image_processing_glm5_next import Glm5NextImageProcessor
from transformers.models.glm5_next.video_processing_glm5_next import Glm5NextVideoProcessor
from transformers.video_utils import VideoMetadata

FOLDER = Path(__file__).parent.parent / "tests/golden"
RANDOM = random.Random(0)

# Width, height, frames (0 for a still image), least and most tokens.
PATCH_CASES = [
    *[(w, h, 0, 16, 8000) for w, h in [(1, 1), (2, 1), (27, 29), (111, 112), (112, 112), (640, 480), (1920, 1080)]],
    *[(w, h, 0, 16, 8000) for w, h in [(4032, 3024), (3001, 2999), (3000, 4), (1, 5000), (300000, 2), (3, 300000)]],
    (3024, 4032, 0, 16, 256),
    (640, 480, 0, 1, 1),
    (640, 480, 0, 2000, 8000),
    (5000, 3, 0, 1, 100),
    *[(RANDOM.randint(1, 700), RANDOM.randint(1, 700), 0, 16, RANDOM.choice([16, 50, 256])) for _ in range(30)],
    *[(50, 40, frames, 16, 240000) for frames in (1, 2, 3, 5, 6, 7, 9, 35)],
    *[(320, 180, frames, 16, 90) for frames in (1, 4, 5, 7)],
]


def noise(width: int, height: int, frame: int) -> torch.Tensor:
    """[3, height, width], the same as the test's."""
    index = np.arange(3 * width * height, dtype="u4") + np.uint32(7919 * frame)
    samples = (index * index * np.uint32(2654435761) >> 24).astype("u1")
    return torch.from_numpy(samples.reshape(height, width, 3)).permute(2, 0, 1)


def patches(width: int, height: int, frames: int, least: int, most: int) -> str:
    settings = dict(min_image_tokens=least, max_image_tokens=most, input_data_format="channels_first")
    if frames:
        video = torch.stack([noise(width, height, frame) for frame in range(frames)])
        batch = Glm5NextVideoProcessor()(videos=video, do_sample_frames=False, **settings)
    else:
        batch = Glm5NextImageProcessor()(images=noise(width, height, 0), **settings)
    values = batch["pixel_values_videos" if frames else "pixel_values"]
    return f"{len(values)} {zlib.crc32(np.ascontiguousarray(values).tobytes())}"


def sampling(total: int, clip_fps: float, fps: float, max_frames: int) -> str:
    metadata = VideoMetadata(total_num_frames=total, fps=clip_fps, duration=total / clip_fps)
    frames = np.unique(Glm5NextVideoProcessor(max_frames=max_frames).sample_frames(metadata, fps)).tolist() or [0]
    return f"{len(frames)} {zlib.crc32(np.array(frames, '<i4').tobytes())}"


def sampling_cases() -> Iterable[tuple[int, float, float, int]]:
    yield from [(1, 30, 2, 2048), (14, 30, 2, 2048), (15, 30, 2, 2048), (1800, 30, 2, 2048), (216000, 30, 2, 2048)]
    for _ in range(200):
        clip_fps = RANDOM.choice([0.5, 1, 10, 12.5, 24000 / 1001, 24, 25, 30000 / 1001, 30, 60, 240])
        fps, max_frames = RANDOM.choice([0.1, 1, 2, 2, 2, 3, 7.5, 60]), RANDOM.choice([1, 7, 64, 2048, 2048])
        yield int(2 ** RANDOM.uniform(0, 14)), clip_fps, fps, max_frames


def write(name: str, columns: str, compute: Any, cases: Iterable[tuple[Any, ...]]) -> None:
    lines = [f"{' '.join(map(str, case))} {compute(*case)}\n" for case in cases]
    (FOLDER / name).write_text(f"# {columns}\n" + "".join(lines))


def main() -> None:
    transformers.logging.set_verbosity_error()
    write("patches.txt", "width height frames min-tokens max-tokens patches crc32", patches, PATCH_CASES)
    write("sampling.txt", "frames clip-fps fps max-frames sampled crc32", sampling, sampling_cases())


if __name__ == "__main__":
    main()
