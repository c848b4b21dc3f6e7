"""Every form of an input gives what its file would. The stage `patches` shows that without the tower."""

import io
import shutil
import subprocess

import numpy as np
import pytest
from conftest import ROOT, SAMPLE, noise, same, save_noise
from PIL import Image

import glmvis

# Files of which Pillow keeps all that glmvis goes by.
FILES = [
    *(f"exif-{orientation}.jpg" for orientation in range(1, 9)),
    "exif-5.png", "exif-6.webp", "exif-broken.jpg", "exif-over-xmp.jpg", "xmp-8.jpg", "turned-7.tif",
    "rgba.png", "gray-alpha.png", "palette-alpha.png", "colour-key.png", "gray-key.png", "transparent.gif",
    "gray.png", "palette.png", "bilevel.png", "cmyk.jpg", "cmyk.tif", "lab.tif", "premultiplied.tif",
    "gray-16.png", "gray-16.pgm", "gray-16.tif", "animated.gif",
]  # fmt: skip


@pytest.fixture
def patches(encoder):
    return lambda source, **options: encoder.encode(source, stage="patches", **options).embedding


def test_all_forms_agree(patches):
    data, pixels = SAMPLE.read_bytes(), np.asarray(Image.open(SAMPLE))
    expected = patches(SAMPLE)
    for form in (str(SAMPLE), data, bytearray(data), memoryview(data), io.BytesIO(data), Image.open(SAMPLE), pixels):
        assert same(patches(form), expected), type(form)


def test_strides_are_followed(patches):
    for view in (noise(60, 90, 3)[::2, ::-1, ::-1], noise(3, 30, 40).transpose(1, 2, 0)):
        assert same(patches(view), patches(np.array(view.tolist(), np.uint8)))


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("name", FILES)
def test_a_pil_image_is_as_its_file(patches, name):
    path = ROOT / "tests" / "images" / name
    for background in ("auto", "ff0000", "drop"):
        assert same(patches(Image.open(path), background=background), patches(path, background=background))


def test_deep_pil_images_are_never_clipped(patches):
    gray = noise(28, 28)
    assert same(patches(Image.fromarray(gray.astype(np.float32) / 255)), patches(Image.fromarray(gray)))
    with pytest.raises(glmvis.InputError, match="option levels"):
        patches(Image.open(ROOT / "tests" / "images" / "12-bit.png"))


def test_an_array_of_frames_is_as_a_folder_of_them(encoder, tmp_path):
    paths = [save_noise(tmp_path / f"{seed}.png", seed=seed) for seed in range(4)]
    clip = encoder.encode(np.stack([Image.open(path) for path in paths]))
    folder = encoder.encode(tmp_path, frames=True)
    assert same(clip.embedding, folder.embedding)
    assert (clip.grid_thw[0], clip.times) == (2, (0.0, 1.0))
    with pytest.raises(glmvis.InputError, match="it is a folder"):
        encoder.encode(tmp_path)


def test_a_document_gives_each_pages_rows(encoder):
    images = [Image.fromarray(noise(28, 28 * number, 3, seed=number)) for number in (1, 2, 3)]
    file = io.BytesIO()
    images[0].save(file, "TIFF", save_all=True, append_images=images[1:])
    document = encoder.encode(file.getvalue(), pages="2-3", min_tokens=1)
    assert [(page.number, page.width) for page in document.pages] == [(2, 56), (3, 84)]
    for page, image in zip(document.pages, images[1:], strict=True):
        alone = encoder.encode(image, min_tokens=1)
        assert same(document.embedding[page.rows], alone.embedding)
        assert (page.grid_thw, alone.pages) == (alone.grid_thw, None)


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")
def test_a_clips_damage_is_told(encoder, tmp_path):
    clip = tmp_path / "clip.ts"
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc2=d=8:s=112x112", clip], check=True)
    data = bytearray(clip.read_bytes())
    assert encoder.encode(data, stage="patches").damage is None
    middle = len(data) // 2 // 188 * 188
    del data[middle : middle + 188]  # one packet
    with pytest.warns(UserWarning, match="in spite of damage"):
        assert encoder.encode(data, stage="patches").damage


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "not NoneType"),
        ([SAMPLE], "not list"),
        (np.zeros((28, 28, 3), np.float32), "uint8, from 0 to 255, not of float32"),
        (noise(3, 28, 28), r"not \(3, 28, 28\); move the channels last"),
        (noise(28, 28), "PIL.Image.fromarray"),
        (noise(28, 28, 4), "PIL.Image.fromarray"),
        (noise(100), "as bytes"),
        (noise(0, 28, 28, 3), r"not \(0, 28, 28, 3\)"),
        (Image.new("RGB", (0, 0)), "no pixels"),
        (Image.open(io.BytesIO(SAMPLE.read_bytes()[:5000])), "truncated"),
        (b"", "empty"),
        ("absent\udcff.jpg", r"'absent\\udcff.jpg': No such file"),
        ("a\0b", "NUL"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isprintable() else "",
)
def test_a_bad_input_gets_a_clear_error(encoder, source, message):
    with pytest.raises(glmvis.InputError, match=message):
        encoder.encode(source)
