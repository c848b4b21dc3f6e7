"""Writes tests/images/: one small synthetic picture, saved in the ways that real programs save, and what to expect.

    python scripts/make_image_fixtures.py

Needs Pillow, tifffile, scikit-image and the programs gm, convert, ffmpeg, cjpeg, cjxl, heif-enc and avifenc. A line of
expected.txt is one of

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
from skimage.color import rgb2lab

FOLDER = Path(__file__).parent.parent / "tests/images"
WIDTH, HEIGHT = 37, 23
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="8"/></x:xmpmeta>'

Y, X = np.mgrid[:HEIGHT, :WIDTH]
SAMPLES = np.stack([X * 6 + 10, Y * 9 + 20, 230 - X * Y // 4, np.clip(X * 12 - 60, 0, 255)], 2).astype("u1")
WIDE = SAMPLES.astype("u2") << 8 | 0xF0  # rounding to 8 bits would differ from taking the high byte
NARROW = (X * 100 + Y * 7).astype("u2")  # 12 bits in 16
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


def same_as(name: str, other: str) -> None:
    equals(name, np.array(Image.open(FOLDER / other).convert("RGBA")))


def read(name: str) -> bytes:
    return (FOLDER / name).read_bytes()


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def with_chunk(png: bytes, added: bytes) -> bytes:
    return png[:33] + added + png[33:]


def scaled(values: Any, low: float, high: float) -> Any:
    return np.rint((values.astype("f8") - low) / (high - low) * 255).astype("u1")


def cgbi() -> bytes:
    bgra = np.array(RGBA.convert("RGBa"))[..., [2, 1, 0, 3]]
    data = zlib.compress(np.pad(bgra.reshape(HEIGHT, -1), ((0, 0), (1, 0))).tobytes())[2:-4]
    plain = read("rgba.png")
    return plain[:8] + chunk(b"CgBI", b"\x50\0\x20\2") + plain[8:33] + chunk(b"IDAT", data) + plain[-12:]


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
    equals(write("cgbi.png", cgbi()), np.array(RGBA.convert("RGBa").convert("RGBA")))
    plain = read("rgb.png")
    same_as(write("no-end.png", plain[:-12]), "rgb.png")
    same_as(write("zeros-for-end.png", plain[:-12] + bytes(40)), "rgb.png")
    same_as(write("broken-text.png", with_chunk(plain, chunk(b"tEXt", b"a\0b")[:-1] + b"?")), "rgb.png")
    same_as(write("broken-chunk-name.png", with_chunk(plain, chunk(b"T\0?t", b"ab"))), "rgb.png")
    lines.append(write("half-downloaded.png", plain[:-60] + bytes(60)) + " refused damaged")
    lines.append(save("12-bit.png", Image.fromarray(NARROW)) + " refused option levels")
    stated = chunk(b"sBIT", b"\x0c")
    equals(write("12-bit-stated.png", with_chunk(read("12-bit.png"), stated)), scaled(NARROW, 0, 4095))
    equals(write("12-bit-scaled-up.png", with_chunk(read("gray-16.png"), stated)), SAMPLES[..., 0])
    equals(save("dark-widened.png", Image.fromarray(SAMPLES[..., 0] // 16 * np.uint16(257))), SAMPLES[..., 0] // 16)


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
    lines.append(write("12-bit.pgm", b"P5 " + size + b" 65535\n" + NARROW.astype(">u2").tobytes()) + " refused levels")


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
    same_as(write("no-end.jpg", plain[:-2]), "420.jpg")
    same_as(write("zeros-for-end.jpg", plain[:-2] + bytes(50)), "420.jpg")
    same_as(write("text-for-end.jpg", plain[:-2] + b"uploaded by a script"), "420.jpg")
    same_as(write("no-end-progressive.jpg", progressive[:-2]), "progressive.jpg")


def bmp() -> None:
    def assemble(name: str, header: bytes, pixels: Any) -> str:
        start = 14 + len(header)
        return write(name, struct.pack("<2s3I", b"BM", start + pixels.size, 0, start) + header + pixels.tobytes())

    def info(size: int, height: int, compression: int, *masks: int) -> bytes:
        fields = struct.pack(f"<3i2H6I{len(masks)}I", size, WIDTH, height, 1, 32, compression, *[0] * 5, *masks)
        return fields.ljust(size, b"\0")

    for name, image in dict(rgb=RGB, spare_byte=RGBA, palette=PALETTE, bilevel=RGB.convert("1")).items():
        equals(save(f"{name.replace('_', '-')}.bmp", image))
    for name, image in dict(rgb=RGB, palette=PALETTE).items():
        equals(save(f"{name}.dib", image))
    bgra, masks = SAMPLES[::-1, :, [2, 1, 0, 3]], (0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    equals(assemble("top-down-gap.bmp", info(40, -HEIGHT, 0) + bytes(10), bgra[::-1]))
    equals(assemble("masks.bmp", info(40, HEIGHT, 3, *masks[:3]), bgra))
    equals(assemble("version-3.bmp", info(56, HEIGHT, 3, *masks), bgra))
    equals(assemble("version-5.bmp", info(124, HEIGHT, 3, *masks), bgra))
    core = struct.pack("<I4H", 12, WIDTH, HEIGHT, 1, 8) + bytes(v for i in range(256) for v in (i, 255 - i, 7))
    equals(assemble("os2.bmp", core, np.pad(SAMPLES[..., 3], ((0, 0), (0, -WIDTH % 4)))))
    lines.append(run("565.bmp", "ffmpeg -v error -i rgb.png -pix_fmt rgb565le") + " resembles rgb.png 4")
    equals(run("rle.bmp", "convert palette.png -type palette -compress RLE -define bmp:format=bmp3"))
    lines.append(write("half-downloaded.bmp", read("rle.bmp")[:-60] + bytes(60)) + " refused cut")
    same_as(write("offset-54.bmp", read("palette.bmp")[:10] + b"\x36\0\0\0" + read("palette.bmp")[14:]), "palette.bmp")
    same_as(
        assemble("unset-alpha.bmp", info(124, HEIGHT, 3, *masks), bgra * np.array([1, 1, 1, 0], np.uint8)), "rgb.png"
    )
    same_as(assemble("alpha-masks.bmp", info(40, HEIGHT, 6, *masks), bgra), "rgba.png")
    same_as(assemble("os2-short.bmp", struct.pack("<3i2H", 16, WIDTH, HEIGHT, 1, 32), bgra), "rgb.png")
    same_as(assemble("wrapped-png.bmp", info(40, HEIGHT, 5), np.frombuffer(read("rgba.png"), "u1")), "rgba.png")
    huffman = struct.pack("<3i2HI", 64, WIDTH, HEIGHT, 1, 1, 3).ljust(72, b"\0")
    lines.append(assemble("os2-huffman.bmp", huffman, bgra[:2]) + " refused Huffman")


def deferred_clear() -> bytes:
    """A GIF whose table of codes fills up and is never cleared: each pixel is a code of its own."""
    codes, size, bits, used = [256, *np.resize(SAMPLES[..., 0], 100 * 100).tolist(), 257], 9, 0, 0
    for index, code in enumerate(codes):
        bits |= code << used
        used += size
        size += size < 12 and 257 + index == 1 << size
    data = bits.to_bytes((used + 7) // 8, "little")
    blocks = b"".join(bytes([len(data[i : i + 255])]) + data[i : i + 255] for i in range(0, len(data), 255))
    head = b"GIF89a" + struct.pack("<2H3B", 100, 100, 0x87, 0, 0) + bytes(i // 3 ^ i % 3 for i in range(768))
    return head + struct.pack("<B4H2B", 0x2C, 0, 0, 100, 100, 0, 8) + blocks + b"\0;"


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
    equals(write("deferred-clear.gif", deferred_clear()))
    same_as(write("no-end.gif", whole[:-2]), "transparent.gif")
    same_as(write("text-for-end.gif", read("animated.gif")[:-1] + b"<br>"), "animated.gif")
    lines.append(write("half-downloaded.gif", read("animated.gif")[:-30] + bytes(30)) + " refused cut")


def webp() -> None:
    equals(save("lossy.webp", RGB))
    equals(save("lossy-alpha.webp", RGBA))
    equals(save("lossless.webp", RGBA, lossless=True))
    equals(save("animated.webp", RGBA, save_all=True, append_images=[ImageOps.invert(RGB)]))
    equals(save("exif-6.webp", RGB, exif=exif(6)))
    equals(save("xmp-8.webp", RGB, xmp=XMP))
    same_as(write("cut-in-metadata.webp", read(save("cut-in-metadata.webp", RGB, exif=exif(1)))[:-9]), "lossy.webp")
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
    lines.append(run("pages.tif", "gm convert palette.png gray.png -compress zip") + " refused 2 pages")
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
    lines.append(tiff("preview-first.tif", SAMPLES[:4, :4, :3], subfiletype=1) + " refused raw file")


def rare_tiffs() -> None:
    colours = np.arange(768).reshape(3, 256) * 7 % 256
    indexed = dict(
        photometric="minisblack", extrasamples=[2], extratags=[(320, "H", 768, (colours.ravel() * 257).tolist())]
    )
    content = read(tiff("palette-alpha.tif", SAMPLES[..., [0, 3]], **indexed))
    write("palette-alpha.tif", content.replace(struct.pack("<2H2I", 262, 3, 1, 1), struct.pack("<2H2I", 262, 3, 1, 3)))
    equals("palette-alpha.tif", np.dstack([colours.T[SAMPLES[..., 0]], SAMPLES[..., 3]]).astype("u1"))
    inks = np.dstack([255 - SAMPLES[..., :3], 0 * X, SAMPLES[..., 3]]).astype("u1")
    equals(tiff("cmyk-alpha.tif", inks, photometric="separated", planarconfig="contig", extrasamples=[2]), SAMPLES)
    equals(run("gray-4.tif", "convert gray.png -depth 4"))
    for name, options in {"lab-16": "-depth 16", "12-bit": "-colorspace sRGB -depth 12"}.items():
        lines.append(run(f"{name}.tif", f"convert rgb.png -colorspace Lab {options}") + " resembles rgb.png 1")
    lab = np.rint(rgb2lab(SAMPLES[..., :3]) * [2.55, 1, 1]).astype(int).astype("u1")
    lines.append(tiff("lab.tif", lab, photometric="cielab") + " resembles rgb.png 1")
    for bits in (2, 4, 8):
        equals(tiff(f"float-{8 * bits}.tif", (SAMPLES[..., :3] / 255).astype(f"f{bits}")), SAMPLES[..., :3])
    equals(tiff("12-bit-stated.tif", NARROW, extratags=[(281, "H", 1, 4095)]), scaled(NARROW, 0, 4095))
    equals(tiff("own-extremes.tif", WIDE[..., 0], extratags=[(281, "H", 1, WIDE[..., 0].max())]), SAMPLES[..., 0])
    signed = NARROW.astype("i2") - 1024
    stated = [(340, "h", 1, -1024), (341, "h", 1, 3071)]
    equals(tiff("signed-stated.tif", signed, extratags=stated), scaled(signed, -1024, 3071))
    hot = np.tile(NARROW, (2, 2))
    hot[5, 5] = 65535
    for name, samples in {
        "signed": signed,
        "thermal": NARROW // 2 + 29000,
        "hot-pixel": hot,
        "unbounded": NARROW.astype("f4"),
        "faint": NARROW.astype("f4") / 1e6,
    }.items():
        lines.append(tiff(f"{name}.tif", samples) + " refused option levels")
    stack = np.stack([SAMPLES[..., 0], SAMPLES[..., 1]])
    lines.append(tiff("volume.tif", stack, volumetric=True, photometric="minisblack") + " refused stack")
    tifffile.imwrite(FOLDER / "imagej-stack.tif", stack, imagej=True, truncate=True)
    lines.append("imagej-stack.tif refused stack")
    rgb = SAMPLES[..., :3]
    pictures: dict[str, list[tuple[Any, dict[str, Any]]]] = {
        "thumbnail-first": [(rgb[::4, ::4], dict(subfiletype=1)), (rgb, {})],
        "pyramid": [(rgb, dict(tile=(16, 16))), (rgb[::2, ::2], dict(tile=(16, 16))), (rgb[::4, ::4], {})],
    }
    for name, parts in pictures.items():
        with tifffile.TiffWriter(FOLDER / f"{name}.tif") as writer:
            for samples, settings in parts:
                writer.write(samples, compression="zlib", metadata=None, **settings)
        equals(f"{name}.tif", rgb)


def jpeg_xl() -> None:
    for name, like in {"rgb": "rgb", "rgba": "rgba", "gray": "gray", "16-bit": "rgba-16"}.items():
        same_as(run(f"{name}.jxl", f"cjxl --quiet -d 0 {like}.png"), f"{like}.png")
    lines.append(run("lossy.jxl", "cjxl --quiet -d 0.5 --container=1 rgb.png") + " resembles rgb.png 2")
    lines.append(run("from-jpeg.jxl", "cjxl --quiet --lossless_jpeg=1 exif-6.jpg") + " resembles exif-6.jpg 2")
    equals(save("timed.png", RGB, save_all=True, append_images=[ImageOps.invert(RGB)], duration=100))
    same_as(run("animated.jxl", "cjxl --quiet -d 0 timed.png"), "rgb.png")
    same_as(run("10-bit.jxl", "cjxl --quiet -d 0 --override_bitdepth=10 rgba-16.png"), "rgba.png")


def jpeg_2000() -> None:
    for name, image in {"rgb.jp2": RGB, "rgba.jp2": RGBA, "gray.j2k": GRAY}.items():
        equals(save(name, image))
    equals(save("tiles.jp2", RGB, tile_size=(16, 16), num_resolutions=2))
    equals(save("gray-16.jp2", Image.fromarray(WIDE[..., 0])), SAMPLES[..., 0])
    lines.append(save("ycc.jp2", RGB.convert("YCbCr")) + " resembles rgb.png 2")
    same_as(run("10-bit.jp2", "convert rgb.png -depth 10"), "rgb.png")
    same_as(write("no-end.jp2", read("tiles.jp2")[:-2]), "rgb.png")
    lines.append(write("half-downloaded.jp2", read("rgb.jp2")[:-60] + bytes(60)) + " refused cut")


def photoshop(samples: Any, layers: bytes = b"") -> bytes:
    header = struct.pack(">4sH6xH2I2H", b"8BPS", 1, samples.shape[2], HEIGHT, WIDTH, 8, 3)
    return header + struct.pack(">3I", 0, 0, len(layers)) + layers + bytes(2) + samples.transpose(2, 0, 1).tobytes()


def tga_psd_ico() -> None:
    for name, image in dict(rgb=RGB, rgba=RGBA, gray=GRAY, palette=PALETTE).items():
        equals(save(f"{name}.tga", image, rle=name != "rgb", orientation=1 if name == "gray" else -1))
    equals(save("gray-alpha.tga", RGBA.convert("LA"), rle=True))
    lines.append(write("cut-in-last-run.tga", read("rgba.tga")[:-28]) + " refused cut short;")
    same_as(run("runs.psd", "convert rgb.png -type truecolor -compress RLE"), "rgb.png")
    same_as(run("gray.psd", "convert gray.png"), "gray.png")
    same_as(write("selections.psd", photoshop(np.dstack([SAMPLES, SAMPLES]))), "rgb.png")
    same_as(run("16-bit.psd", "convert rgb.png -type truecolor -depth 16"), "rgb.png")
    lines.append(run("cmyk.psd", "convert rgb.png -colorspace CMYK") + " resembles rgb.png 1")
    on_white = np.array(Image.alpha_composite(Image.new("RGBA", RGB.size, "white"), RGBA))
    on_white[..., 3] = SAMPLES[..., 3]
    lines.append(write("alpha.psd", photoshop(on_white, struct.pack(">Ih", 2, -1))) + " resembles rgba.png 0.5")
    same_as(run("straight-alpha.psd", "convert rgba.png"), "rgba.png")
    equals(save("png.ico", RGBA, sizes=[(16, 16), RGB.size]), SAMPLES)
    equals(save("bitmap.ico", RGBA, sizes=[(16, 16), RGB.size], bitmap_format="bmp"), SAMPLES)
    equals(run("mask.ico", "convert transparent.gif"))


def with_tone_map(heic: bytes, reference: bytes) -> bytes:
    """Adds a tmap item, to which the first reference of this type then refers too, as in photographs since iOS 18."""
    content, growth = bytearray(heic), 0

    def extend(at: int, added: bytes, *boxes: bytes) -> None:
        nonlocal growth
        content[at:at] = added
        growth += len(added)
        for box in boxes:
            start = content.index(box) - 4
            struct.pack_into(">I", content, start, struct.unpack_from(">I", content, start)[0] + len(added))

    at = content.index(reference)
    content[at + 7] += 1
    extend(at + 10, b"\0\x63", reference, b"iref", b"meta")
    extend(content.index(b"iref") + 8, struct.pack(">I4s3H", 14, b"dimg", 0x63, 1, 1), b"iref", b"meta")
    content[content.index(b"iinf") + 9] += 1
    extend(content.index(b"iinf") + 10, struct.pack(">I4sB3x2H5s", 21, b"infe", 2, 0x63, 0, b"tmap"), b"iinf", b"meta")
    locations = content.index(b"iloc")
    method_bytes = 2 * content[locations + 4]
    for item in range(content[locations + 11]):
        base = locations + 16 + method_bytes + (18 + method_bytes) * item
        if not method_bytes or content[base - 3] == 0:  # it lies in the file, and not in idat
            struct.pack_into(">I", content, base, struct.unpack_from(">I", content, base)[0] + growth)
    return bytes(content)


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
    lines.append(write("tone-map-alpha.heic", with_tone_map(read("rgba.heic"), b"auxl")) + " resembles rgba.heic 0")
    equals(save("exif-1.jpg", RGB, exif=exif(1), quality=98, subsampling=0))
    lines.append(run("exif.heic", "heif-enc -q 90 exif-1.jpg -o") + " resembles rgb.png 4")
    lines.append(write("cut-in-metadata.heic", read("exif.heic")[:-9]) + " resembles exif.heic 0")
    lines.append(write("tone-map-exif.heic", with_tone_map(read("exif.heic"), b"cdsc")) + " resembles exif.heic 0")
    lines.append(run("cropped-alpha.avif", "avifenc --crop 2,4,30,16 rgba.png") + " refused cropped")
    equals(run("cropped.avif", "avifenc -l --crop 2,4,30,16 --irot 1 rgb.png"), np.rot90(SAMPLES[4:20, 2:32, :3]))
    for kind, command in {"heic": "heif-enc -q 90 dithered.png -o", "avif": "avifenc -l rgb.png"}.items():
        name = run(f"half-downloaded.{kind}", command)
        lines.append(write(name, (FOLDER / name).read_bytes()[:-200] + bytes(200)) + " refused zeros")


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    for make in (png, pnm, jpeg, bmp, gif, webp, tiffs, rare_tiffs, heif, jpeg_xl, jpeg_2000, tga_psd_ico):
        make()
    (FOLDER / "expected.txt").write_text("".join(line + "\n" for line in lines))


if __name__ == "__main__":
    main()
