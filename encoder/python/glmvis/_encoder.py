"""The encoder: options and inputs go to the library's scheduler, and results come back in order."""

from __future__ import annotations

import os
import warnings
import weakref
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from glmvis import _core
from glmvis._errors import InputError, OutOfMemoryError, RequestError
from glmvis._inputs import Input, Pixels, prepare
from glmvis._result import Result, result_of

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

# How far `map` reads ahead. The smallest images need a few hundred in hand to fill a GPU's batches.
WINDOW_INPUTS = 1024
WINDOW_BYTES = 512 << 20


class Options(TypedDict, total=False):
    """Those of `glmvis encode`, and two more. None leaves the default."""

    pool: Literal["mean"] | None
    normalize: bool | None
    dtype: Literal["f32", "f16", "bf16"] | None
    stage: str | None
    min_tokens: int | None
    max_tokens: int | None
    background: str | None
    levels: str | None
    fps: float | None
    max_frames: int | None
    as_stored: bool | None
    pages: str | int | None
    dpi: int | None
    frames: bool | None
    """Takes a folder as the frames of one clip."""
    on_device: bool | None
    """Gives a Tensor, which stays on the card if there is one."""


@dataclass(frozen=True)
class Info:
    """What an encoder runs, and on what."""

    model: str
    fingerprint: str
    stand_in: bool
    backend: Literal["cuda", "cpu"]
    device: str
    precision: Literal["half", "exact"]
    notices: list[str]


def as_texts(options: Mapping[str, Any]) -> Iterator[bytes]:
    for name, value in options.items():
        if value is not None:
            text = os.fsencode(value if isinstance(value, str | bytes | os.PathLike) else str(value).lower())
            if b"\0" in text:
                raise RequestError(f"the option {name} cannot hold a NUL")
            yield from (os.fsencode(name), text)


class Settings:
    """The options of one call."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        rest = dict(options)
        if "in_parts" in rest:
            raise RequestError("there is no option in_parts in Python, where an input gives one result")
        self.frames = bool(rest.pop("frames", False))
        self.on_device = rest["on_device"] = bool(rest.get("on_device"))
        self.parsed = _core.parse_options(*as_texts(rest))


class Job:
    """One input on its way to a Result."""

    def __init__(self, encoder: _core.Encoder, source: Input, settings: Settings, *, copy: bool) -> None:
        self.prefix = f"{os.fsdecode(source)!r}: " if isinstance(source, str | os.PathLike) else ""
        self.on_device = settings.on_device
        self.held_bytes = 0
        self.result: Result | None = None
        try:
            given = prepare(source, frames=settings.frames, copy=copy)
        except InputError as error:
            self.fail(error)
            return
        if isinstance(given, Pixels):
            samples = given.samples
            self.held_bytes = samples.nbytes
            self.request = encoder.submit_pixels(settings.parsed, samples, samples.ctypes.data, given.shape)
        elif isinstance(given, bytes):
            self.held_bytes = len(given)
            self.request = encoder.submit_bytes(settings.parsed, given)
        else:
            self.request = encoder.submit_path(settings.parsed, os.fsencode(given))

    def fail(self, error: InputError | OutOfMemoryError) -> None:
        # A new one, since a traceback would keep this input alive.
        self.result = Result(error=type(error)(f"{self.prefix}{error}"))

    def collect(self, *, wait: bool) -> Result | None:
        if self.result is None:
            try:
                values = self.request.wait() if wait else self.request.poll()
                self.result = result_of(values, self.on_device) if values else None
            except (InputError, OutOfMemoryError) as error:
                self.fail(error)
        return self.result

    def finish(self) -> Result:
        result = self.collect(wait=True)
        assert result
        if result.damage:
            warnings.warn(f"{self.prefix}encoded in spite of damage: {result.damage}", stacklevel=3)
        return result


class Encoder:
    """The tower on one device. Any number of threads may use it at once, and their inputs share batches."""

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        device: str = "auto",
        precision: Literal["half", "exact"] | None = None,
        *,
        block_eps: float | None = None,
        threads: int | None = None,
    ) -> None:
        """Loads the weights. `threads` is how many decode and, on the CPU, compute; the rest are the command's."""
        options = {"model": model, "device": device, "precision": precision, "block_eps": block_eps, "threads": threads}
        self._handle, described = _core.open_encoder(*as_texts(options))
        # This also runs at exit, so that no thread is at work while the process is taken down.
        self._close = weakref.finalize(self, self._handle.close)
        self.info = Info(**described)
        for notice in self.info.notices:
            warnings.warn(notice, stacklevel=2)

    def close(self) -> None:
        """Cancels what is unfinished, and frees the device. Results stay valid."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<glmvis.Encoder of {self.info.model!r} on {self.info.device}, in {self.info.precision} precision>"

    def __reduce__(self) -> Any:
        raise TypeError("an Encoder cannot be pickled; open one in the process that uses it")

    def encode(self, source: Input, /, **options: Unpack[Options]) -> Result:
        """Encodes a path, a file's bytes, a PIL image, or uint8 RGB as [height, width, 3] or a clip's [frames, ...]."""
        result = Job(self._handle, source, Settings(options), copy=False).finish()
        if result.error:
            raise result.error
        return result

    def map(self, sources: Iterable[Input], /, **options: Unpack[Options]) -> Generator[Result, None, None]:
        """Encodes the inputs in batches as they come, and gives their results in order. A bad one gets an `error`."""
        if isinstance(sources, str | bytes | bytearray | os.PathLike):
            raise TypeError("`map` takes an iterable of inputs; `encode` takes one")
        return self._map(iter(sources), Settings(options))

    def _map(self, sources: Iterator[Input], settings: Settings) -> Generator[Result, None, None]:
        window: deque[Job] = deque()
        held_bytes = 0
        interruption = None
        try:
            while True:
                try:
                    window.append(Job(self._handle, next(sources), settings, copy=True))
                except StopIteration:
                    break
                except Exception as error:  # it comes in its turn, after the results of the earlier inputs
                    interruption = error
                    break
                held_bytes += window[-1].held_bytes
                # A result for each input keeps the window as full as it had to be, and a slow source's results prompt.
                is_due = window[0].collect(wait=False) is not None
                while is_due or len(window) >= WINDOW_INPUTS or (held_bytes >= WINDOW_BYTES and len(window) > 1):
                    is_due = False
                    held_bytes -= window[0].held_bytes
                    yield window.popleft().finish()
            while window:
                yield window.popleft().finish()
        finally:
            while window:  # from the back, so that no work starts on what is about to be cancelled
                window.pop()
        if interruption:
            raise interruption
