"""Writes tests/images/: one small synthetic picture, saved in the ways that real programs save, and what to expect.

    python scripts/make_image_fixtures.py

Needs Pillow, tifffile and the programs gm, ffmpeg, cjpeg, heif-enc and avifenc. A line of expected.txt is one of

    NAME equals WIDTH HEIGHT CRC CRC    Pillow's upright pixels, flattened on white and with alpha dropped
    NAME resembles OTHER LEVELS         the mean difference from OTHER, where decoders may differ
    NAME refused TEXT                   a part of the message
"""

import shlex
import shutil
import struct
import subprocess
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageOps, PngImagePlugin

FOLDER = Path(__file__).parent.parent / "tests/images"
WIDTH, HEIGHT = 37, 23
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="8"/></x:xmpmeta>'

Y, X = np.mgrid[:HEIGHT, :WIDTH]
SAMPLES = np.stack([X * 6 + 10, Y * 9 + 20, 230 - X * Y // 4, np.clip(X * 12 - 60, 0, 255)], 2).astype("u1")
WIDE = SAMPLES.astype("u2") << 8 | 0xF0  # rounding to 8 bits would differ from taking the high byte
RGB, RGBA = Image.fromarray(SAMPLES[..., :3]), Image.fromarray(SAMPLES)
GRAY, PALETTE = RGB.convert("L"), RGB.quantize(13)
lines: list[str] = []


def equals(name: str, pixels: Any = None) -> None:
    """Expects what Pillow reads from the file, or `pixels` where it cannot or where glmvis does better."""
    image = ImageOps.exif_transpose(Image.open(FOLDER / name)) if pixels is None else Image.fromarray(pixels)
    colour, alpha = np.split(np.array(image.convert("RGBA"), int), [3], 2)
    flat = (colour * alpha + 255 * (255 - alpha) + 127) // 255
    sums = " ".join(f"{zlib.crc32(values.astype('u1').tobytes()):08x}" for values in (flat, colour))
    lines.append(f"{name} equals {image.width} {image.height} {sums}")


def save(name: str, image: Image.Image, **settings: Any) -> str:
    image.save(FOLDER / name, **settings)
    return name


def write(name: str, content: bytes) -> str:
    (FOLDER / name).write_bytes(content)
    return name


def run(name: str, command: str) -> str:
    subprocess.run([*shlex.split(command), name], cwd=FOLDER, check=True, stdout=subprocess.DEVNULL)
    return name


def tiff(name: str, samples: Any, **settings: Any) -> str:
    tifffile.imwrite(FOLDER / name, samples, **{"compression": "zlib", "metadata": None} | settings)
    return name


def exif(orientation: int, endian: str = "<") -> bytes:
    fields = Image.Exif()
    fields.endian = endian
    fields[0x010F], fields[0x0112] = "Maker", orientation
    return fields.tobytes()


def png_text(key: str, text: str, international: bool = False) -> PngImagePlugin.PngInfo:
    info = PngImagePlugin.PngInfo()
    (info.add_itxt if international else info.add_text)(key, text, zip=True)
    return info


def png() -> None:
    for name, image in dict(rgb=RGB, rgba=RGBA, gray=GRAY, palette=PALETTE, bilevel=RGB.convert("1")).items():
        equals(save(f"{name}.png", image))
    equals(save("gray-alpha.png", RGBA.convert("LA")))
    equals(save("dithered.png", RGB.convert("1").convert("RGB")))
    equals(save("palette-alpha.png", RGBA.quantize(13)))
    equals(save("colour-key.png", RGB, transparency=tuple(SAMPLES[2, 3, :3])))
    equals(save("gray-key.png", GRAY, transparency=GRAY.getpixel((9, 9))))
    equals(save("gray-16.png", Image.fromarray(WIDE[..., 0])), SAMPLES[..., 0])
    equals(run("rgba-16.png", "gm convert rgba.png -depth 16 -define png:bit-depth=16"))
    equals(run("interlaced.png", "gm convert rgb.png -interlace line"))
    equals(save("animated.png", RGB, save_all=True, append_images=[ImageOps.invert(RGB)]))
    equals(save("exif-5.png", RGBA, exif=exif(5)))
    equals(save("exif-6.png", RGBA, exif=exif(6)))
    equals(save("xmp-8.png", RGB, pnginfo=png_text("XML:com.adobe.xmp", XMP.decode(), international=True)))
    profile = f"\nexif\n{len(exif(5)):8}\n{exif(5).hex()[:72]}\n{exif(5).hex()[72:]}\n"
    equals(save("text-exif-5.png", RGB, pnginfo=png_text("Raw profile type exif", profile)))


def pnm() -> None:
    for name, image in {"rgb.ppm": RGB, "gray.pgm": GRAY, "bilevel.pbm": RGB.convert("1")}.items():
        equals(save(name, image))
    equals(run("text.pgm", "gm convert gray.png -compress none"))
    equals(run("text.pbm", "gm convert bilevel.png -compress none"))
    size = b"%d %d" % (WIDTH, HEIGHT)
    equals(write("comment.pgm", b"P5\n# by a scanner\n" + size + b" # size\n255\n" + GRAY.tobytes()))
    equals(write("crlf.pgm", b"P5\r\n" + size + b"\r\n255\r\n" + GRAY.tobytes()), np.array(GRAY))
    equals(write("maximum-63.ppm", b"P6 " + size + b" 63\n" + (SAMPLES[..., :3] >> 2).tobytes()))
    equals(write("maximum-1023.ppm", b"P6 " + size + b" 1023\n" + (WIDE[..., :3] >> 6).astype(">u2").tobytes()))
    equals(write("gray-16.pgm", b"P5 " + size + b" 65535\n" + WIDE[..., 0].astype(">u2").tobytes()), SAMPLES[..., 0])


def jpeg() -> None:
    for name, subsampling in {"444": 0, "422": 1, "420": 2}.items():
        equals(save(f"{name}.jpg", RGB, subsampling=subsampling))
    equals(save("gray.jpg", GRAY))
    equals(save("cmyk.jpg", RGB.convert("CMYK"), exif=exif(6)))
    equals(save("progressive.jpg", RGB, progressive=True))
    equals(save("restarts.jpg", RGB, restart_marker_blocks=1))
    equals(save("unconverted-rgb.jpg", RGB, keep_rgb=True))
    equals(save("two-views.mpo", RGB, save_all=True, append_images=[ImageOps.invert(RGB)]))
    equals(run("ycck.jpg", "gm convert rgb.png -colorspace CMYK"))
    for name, option in {"411": "-sample 4x1", "440": "-sample 1x2", "arithmetic": "-arithmetic"}.items():
        content = subprocess.check_output(["cjpeg", *option.split(), FOLDER / "rgb.ppm"])
        equals(write(f"{name}.jpg", content))
    for orientation in range(2, 9):
        equals(save(f"exif-{orientation}.jpg", RGB, optimize=True, exif=exif(orientation, "<>"[orientation % 2])))
    equals(save("xmp-8.jpg", RGB, xmp=XMP))
    equals(save("exif-over-xmp.jpg", RGB, xmp=XMP, exif=exif(1)))
    plain = (FOLDER / "420.jpg").read_bytes()
    equals(
        save("exif-broken.jpg", RGB, exif=b"Exif\0\0II*\0\xff\xff\xff\x7f"), np.array(Image.open(FOLDER / "420.jpg"))
    )
    equals(write("stray-bytes.jpg", plain.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1)))
    equals(write("no-tables.jpg", plain[: plain.index(b"\xff\xc4")] + plain[plain.index(b"\xff\xda") :]))
    progressive = (FOLDER / "progressive.jpg").read_bytes()
    lines.append(write("lost-scan.jpg", progressive[: progressive.rindex(b"\xff\xda")] + b"\xff\xd9") + " refused cut")
    lines.append(write("lost-data.jpg", plain[:-40] + b"\xff\xd9") + " refused cut")
    lines.append(write("half-downloaded.jpg", plain[:-60] + bytes(60)) + " refused cut")


def bmp() -> None:
    def assemble(name: str, header: bytes, pixels: Any) -> str:
        start = 14 + len(header)
        return write(name, struct.pack("<2s3I", b"BM", start + pixels.size, 0, start) + header + pixels.tobytes())

    def info(size: int, height: int, compression: int, *masks: int) -> bytes:
        fields = struct.pack(f"<3i2H6I{len(masks)}I", size, WIDTH, height, 1, 32, compression, *[0] * 5, *masks)
        return fields.ljust(size, b"\0")

    for name, image in dict(rgb=RGB, spare_byte=RGBA, palette=PALETTE, bilevel=RGB.convert("1")).items():
        equals(save(f"{name.replace('_', '-')}.bmp", image))
    bgra, masks = SAMPLES[::-1, :, [2, 1, 0, 3]], (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    equals(assemble("top-down-gap.bmp", info(40, -HEIGHT, 0) + bytes(10), bgra[::-1]))
    equals(assemble("masks.bmp", info(40, HEIGHT, 3, *masks[:3]), bgra))
    equals(assemble("version-3.bmp", info(56, HEIGHT, 3, *masks), bgra))
    equals(assemble("version-5.bmp", info(124, HEIGHT, 3, *masks), bgra))
    core = struct.pack("<I4H", 12, WIDTH, HEIGHT, 1, 8) + bytes(v for i in range(256) for v in (i, 255 - i, 7))
    equals(assemble("os2.bmp", core, np.pad(SAMPLES[..., 3], ((0, 0), (0, -WIDTH % 4)))))
    lines.append(run("565.bmp", "ffmpeg -v error -i rgb.png -pix_fmt rgb565le") + " resembles rgb.png 4")
    lines.append(assemble("rle.bmp", info(40, HEIGHT, 1), np.array([0, 1], "u1")) + " refused RLE")


def gif() -> None:
    equals(save("interlaced.gif", RGB))
    equals(save("transparent.gif", PALETTE, transparency=3, interlace=False))
    equals(
        save(
            "animated.gif",
            PALETTE,
            save_all=True,
            append_images=[ImageOps.invert(RGB).quantize(4)],
            comment="text",
            loop=0,
        )
    )
    equals(run("offset.gif", "gm convert -page 50x40+5+9 palette.png"))
    whole = (FOLDER / "transparent.gif").read_bytes()
    taller = whole.replace(struct.pack("<2H", WIDTH, HEIGHT), struct.pack("<2H", WIDTH, HEIGHT + 5))
    lines.append(write("lost-lines.gif", taller) + " refused cut")


def webp() -> None:
    equals(save("lossy.webp", RGB))
    equals(save("lossy-alpha.webp", RGBA))
    equals(save("lossless.webp", RGBA, lossless=True))
    equals(save("animated.webp", RGBA, save_all=True, append_images=[ImageOps.invert(RGB)]))
    equals(save("exif-6.webp", RGB, exif=exif(6)))
    equals(save("xmp-8.webp", RGB, xmp=XMP))
    half_black = Image.new("RGB", (64, 64))
    half_black.paste(RGB.convert("1").resize((64, 8)))
    equals(save("ends-in-zeros.webp", half_black, lossless=True, method=0, quality=0))
    assert (FOLDER / "ends-in-zeros.webp").read_bytes().endswith(bytes(40))
    dithered = RGB.convert("1").convert("RGB")
    dithered.putalpha(GRAY)
    for kind, lossless in {"lossy": False, "lossless": True}.items():
        name = save(f"half-downloaded-{kind}.webp", dithered, lossless=lossless)
        lines.append(write(name, (FOLDER / name).read_bytes()[:-200] + bytes(200)) + " refused zeros")


def tiffs() -> None:
    images = dict(rgb=RGB, rgba=RGBA, gray=GRAY, palette=PALETTE, cmyk=Image.fromarray(SAMPLES, "CMYK"))
    for name, image in (images | {"gray-alpha": RGBA.convert("LA")}).items():
        equals(save(f"{name}.tif", image, compression="tiff_lzw"))
    equals(save("bare.tif", GRAY))
    equals(save("packbits.tif", GRAY, compression="packbits"))
    equals(save("fax.tif", RGB.convert("1"), compression="group4"))
    equals(save("jpeg.tif", RGB, compression="jpeg"))
    equals(save("jpeg-ycbcr.tif", RGB.convert("YCbCr"), compression="jpeg"))
    equals(run("pages.tif", "gm convert palette.png gray.png -compress zip"))
    equals(save("turned-7.tif", RGB, compression="tiff_lzw", exif=exif(7)))
    equals(save("turned-3-palette.tif", PALETTE, compression="tiff_lzw", exif=exif(3)))
    equals(save("turned-6-fax.tif", RGB.convert("1"), compression="group4", exif=exif(6)))
    equals(tiff("tiles.tif", SAMPLES[..., :3], tile=(16, 16), bigtiff=True, predictor=True))
    equals(tiff("planes.tif", SAMPLES.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", rowsperstrip=5))
    equals(tiff("premultiplied.tif", np.array(RGBA.convert("RGBa")), photometric="rgb", extrasamples=[1]))
    equals(tiff("inverted.tif", np.array(GRAY), photometric="miniswhite"))
    equals(tiff("rgb-16.tif", WIDE[..., :3], byteorder=">", predictor=True))
    equals(tiff("gray-16.tif", WIDE[..., 0]), SAMPLES[..., 0])
    changed = bytearray((FOLDER / tiff("checksum.tif", np.array(GRAY), compressionargs={"level": 0})).read_bytes())
    changed[-50] ^= 1
    lines.append(write("checksum.tif", bytes(changed)) + " refused damaged")
    lines.append(tiff("float.tif", SAMPLES[..., 0].astype("f4")) + " refused floating-point")
    lines.append(tiff("preview-first.tif", SAMPLES[:4, :4, :3], subfiletype=1) + " refused raw file")


def heif() -> None:
    for name, command, like in [
        ("rgb.heic", "heif-enc -q 90 rgb.png -o", "rgb.png"),
        ("rgba.heic", "heif-enc -q 90 rgba.png -o", "rgba.png"),
        ("10-bit.heic", "heif-enc -q 90 -b 10 rgba-16.png -o", "rgba.png"),
        ("rgb.avif", "avifenc -y 420 --min 0 --max 8 rgb.png", "rgb.png"),
        ("gray.avif", "avifenc -y 400 --min 0 --max 8 gray.png", "gray.png"),
        ("10-bit.avif", "avifenc -d 10 --min 0 --max 8 rgba.png", "rgba.png"),
        ("premultiplied.avif", "avifenc -p --min 0 --max 8 rgba.png", "rgba.png"),
        ("turned-once.avif", "avifenc --irot 3 --min 0 --max 8 exif-6.png", "exif-6.png"),
        ("mirrored.avif", "avifenc --irot 1 --imir 0 --min 0 --max 8 rgba.png", "exif-5.png"),
        ("animated.avif", "avifenc --min 0 --max 8 rgb.png palette.png", "rgb.png"),
    ]:
        lines.append(f"{run(name, command)} resembles {like} 4")
    lines.append(run("cropped-alpha.avif", "avifenc --crop 2,4,30,16 rgba.png") + " refused cropped")
    equals(run("cropped.avif", "avifenc -l --crop 2,4,30,16 --irot 1 rgb.png"), np.rot90(SAMPLES[4:20, 2:32, :3]))
    for kind, command in {"heic": "heif-enc -q 90 dithered.png -o", "avif": "avifenc -l rgb.png"}.items():
        name = run(f"half-downloaded.{kind}", command)
        lines.append(write(name, (FOLDER / name).read_bytes()[:-200] + bytes(200)) + " refused zeros")


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for make in (png, pnm, jpeg, bmp, gif, webp, tiffs, heif):
        make()
    (FOLDER / "expected.txt").write_text("".join(line + "\n" for line in lines))


if __name__ == "__main__":
    main()
