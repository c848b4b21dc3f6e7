"""What an encoder gives for one input."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glmvis import _core
from glmvis._errors import InputError, OutOfMemoryError

DLPACK_CPU, DLPACK_CUDA = 1, 2
DEFAULT_STREAM, UNSTATED_STREAM = 1, -1  # as DLPack numbers them
NUMPY_TYPES = {"f32": "<f4", "f16": "<f2", "bf16": "<u2"}


class HostMemory:
    """The base of a NumPy array, which keeps the values alive."""

    def __init__(self, values: _core.Values) -> None:
        address, shape, dtype, _ = values.layout()
        self.values = values
        self.__array_interface__ = {
            "version": 3,
            "shape": shape,
            "typestr": NUMPY_TYPES[dtype],
            "data": (address, False),
        }


class Tensor:
    """Values that NumPy cannot hold: on a card, or in bf16. `torch.from_dlpack` takes them without a copy."""

    def __init__(self, values: _core.Values) -> None:
        self._values = values
        self._stream: int | None = None
        _, self.shape, self.dtype, self._card = values.layout()
        self.device = "cpu" if self._card < 0 else f"cuda:{self._card}"

    def __repr__(self) -> str:
        return f"glmvis.Tensor(shape={self.shape}, dtype={self.dtype!r}, device={self.device!r})"

    def __len__(self) -> int:
        return self.shape[0]

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CPU, 0) if self._card < 0 else (DLPACK_CUDA, self._card)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"these values are only lent, on {self.device}; take them, and then make the copy")
        if self._card >= 0 and stream != UNSTATED_STREAM:
            # The values are complete, so the consumer has nothing to wait for. Their reuse must wait for its stream.
            if self._stream not in (None, stream or DEFAULT_STREAM):
                raise BufferError("these values are lent to another CUDA stream; use the tensor that it took")
            self._stream = stream or DEFAULT_STREAM
        return self._values.lend(self._stream)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """On the host. bf16 becomes float32, exactly."""
        if self._card >= 0:
            raise TypeError(f"these values are on {self.device}; take them with torch.from_dlpack")
        array = np.asarray(HostMemory(self._values))
        if self.dtype == "bf16":
            if copy is False:
                raise ValueError("NumPy has no bf16, so these values must be copied")
            array = (array.astype(np.uint32) << 16).view(np.float32)
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __reduce__(self) -> Any:
        raise TypeError("a glmvis.Tensor cannot be pickled; take it with torch.from_dlpack first")


@dataclass(frozen=True)
class Page:
    """One page of a document. Its values are `result.embedding[page.rows]`."""

    number: int
    width: int
    height: int
    grid_thw: tuple[int, int, int]
    rows: slice


@dataclass(frozen=True, eq=False)
class Result:
    """One input's embedding, or the reason that it has none. It stays valid after its encoder is closed."""

    _embedding: Any = field(default=None, repr=False)
    grid_thw: tuple[int, int, int] = (0, 0, 0)
    """Pairs of frames (1 for an image), and patches down and across."""
    width: int = 0
    """Upright, and before any resizing."""
    height: int = 0
    times: tuple[float, ...] | None = None
    """Of a clip's pairs of frames, in seconds."""
    pages: tuple[Page, ...] | None = None
    """Of a document, whose size and grid above are its first page's."""
    redone: int = 0
    """How many images or pairs overflowed in 16 bits, and were encoded again in exact precision."""
    damage: str | None = None
    """What was wrong with the input, and did not stand in the way."""
    error: InputError | OutOfMemoryError | None = None
    """From `map`, what `encode` would have raised for this input."""

    @property
    def embedding(self) -> NDArray[Any] | Any:
        """A NumPy array [rows, columns], or a Tensor with on_device or bf16. Raises `error` if there is one."""
        if self.error:
            raise self.error
        return self._embedding


def result_of(values: _core.Values, on_device: bool) -> Result:
    is_tensor = on_device or values.layout()[2] == "bf16"
    embedding = Tensor(values) if is_tensor else np.asarray(HostMemory(values))
    grid_thw, width, height, times, listed, redone, damage = values.describe()
    pages = tuple(Page(number, w, h, grid, slice(start, stop)) for number, w, h, grid, start, stop in listed)
    return Result(embedding, grid_thw, width, height, tuple(times) or None, pages or None, redone, damage)
