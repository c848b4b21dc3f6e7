"""From what a caller passes to what the library takes: a path, a file's bytes, or pixels."""

import contextlib
import io
import os
import sys
from dataclasses import dataclass
from typing import IO, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from glmvis._errors import InputError, InputTypeError


class PILImage(Protocol):
    def getexif(self) -> Any: ...


class ArrayLike(Protocol):
    def __array__(self) -> Any: ...


Input: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | PILImage | ArrayLike

ORIENTATION_TAG = 0x0112
# From EXIF's orientation to the PIL.Image.Transpose that undoes it.
TRANSPOSES = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}
LARGEST_SIDE = 2**31 - 1


@dataclass(frozen=True)
class Pixels:
    samples: NDArray[np.uint8]  # contiguous
    shape: tuple[int, ...]  # frames (0 for an image), height, width, channels


def prepare(source: Input, *, frames: bool, copy: bool) -> str | bytes | Pixels:
    """With `copy`, the caller may change the source afterwards."""
    if isinstance(source, str | os.PathLike):
        return checked_path(os.fsdecode(source), frames)
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(source, pillow.Image):
        try:
            return of_pillow(source)
        except (OSError, ValueError, SyntaxError, EOFError) as error:  # how Pillow reports a damaged file
            raise InputError(f"Pillow cannot read it: {error}") from error
    if hasattr(source, "__array__"):
        return of_array(source, copy)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        return bytes(source.read())
    raise InputTypeError(f"expected a path, a file's bytes, a PIL image or a uint8 array, not {type(source).__name__}")


def checked_path(path: str, frames: bool) -> str:
    if "\0" in path:
        raise InputError("a path cannot hold a NUL; pass a file's contents as bytes")
    if not frames and os.path.isdir(path):
        raise InputError("it is a folder; pass its files to `map`, or frames=True to take them as one clip")
    return path


def of_array(source: Any, copy: bool) -> Pixels:
    try:
        array = np.asarray(source)
    except (TypeError, RuntimeError) as error:  # such as a tensor on a card
        raise InputTypeError(f"NumPy cannot read this {type(source).__name__}: {error}") from error
    if array.dtype != np.uint8:
        raise InputTypeError(f"expected an array of uint8, from 0 to 255, not of {array.dtype}")
    if array.ndim not in (3, 4) or array.shape[-1] != 3 or not array.size or max(array.shape) > LARGEST_SIDE:
        remedy = ""
        if array.ndim == 1:
            remedy = "; pass a file's contents as bytes"
        elif array.ndim == 2 or array.shape[-1:] == (4,):
            remedy = "; pass gray or RGBA pixels through PIL.Image.fromarray"
        elif array.shape[-3:-2] == (3,):
            remedy = "; move the channels last"
        raise InputError(f"expected RGB as [height, width, 3] or [frames, height, width, 3], not {array.shape}{remedy}")
    samples = array.copy() if copy else np.ascontiguousarray(array)
    return Pixels(samples, (0, *array.shape)[-4:])


def upright(image: Any) -> Any:
    image.load()
    if image.format == "TIFF":  # loading has turned it, though Pillow before 10.1 leaves the tag
        return image
    transpose = None
    with contextlib.suppress(Exception):  # unreadable metadata means upright, as in a file
        transpose = TRANSPOSES.get(image.getexif().get(ORIENTATION_TAG))
    return image if transpose is None else image.transpose(transpose)


def of_pillow(opened: Any) -> bytes | Pixels:
    image = upright(opened)
    if image.mode == "I" and opened.format in ("PNG", "PPM"):  # Pillow widens their 16 bits
        image = image.convert("I;16")
    if image.mode.startswith(("I", "F", "LAB")):
        # Pillow would clip these to 8 bits, so they go as a file, whose levels the library chooses.
        file = io.BytesIO()
        image.copy().save(file, "TIFF", compression="raw")
        return file.getvalue()
    has_alpha = image.mode.endswith(("A", "a")) or "transparency" in image.info
    if image.mode == "La":
        image = image.convert("LA")
    if image.mode == "P" or has_alpha:  # a palette may hold alpha
        mode = image.mode if image.mode == "LA" else "RGBA"
    else:
        mode = "L" if image.mode in ("1", "L") else "RGB"
    samples = np.frombuffer((image if image.mode == mode else image.convert(mode)).tobytes(), np.uint8)
    if not samples.size:
        raise ValueError("it has no pixels")
    return Pixels(samples, (0, image.height, image.width, len(mode)))
