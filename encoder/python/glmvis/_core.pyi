"""The extension module. Options are names and values in turn; paths are as os.fsencode gives them."""

from typing import Any

version: str

class Options: ...

class Values:
    def describe(self) -> tuple[Any, ...]:
        """The grid, width, height, times, pages, the count of those redone, and the damage."""
    def layout(self) -> tuple[int, tuple[int, int], str, int]:
        """The address, the shape, the dtype, and the card's number or -1."""
    def lend(self, stream: int | None, /) -> object:
        """A DLPack capsule. The memory is reused only after the work on that CUDA stream."""

class Request:
    """Deleting it cancels it."""
    def poll(self) -> Values | None: ...
    def wait(self) -> Values: ...

class Encoder:
    def close(self) -> None: ...
    def submit_path(self, options: Options, path: bytes, /) -> Request: ...
    def submit_bytes(self, options: Options, data: bytes, /) -> Request: ...
    def submit_pixels(self, options: Options, owner: object, address: int, shape: tuple[int, ...], /) -> Request:
        """The shape is frames (0 for an image), height, width and channels."""

def open_encoder(*options: bytes) -> tuple[Encoder, dict[str, Any]]:
    """Also gives the fields of an Info."""

def parse_options(*options: bytes) -> Options: ...

class File:
    def checksum(self) -> int: ...
    def count(self) -> int: ...
    def read(self, first: int, count: int, /) -> tuple[bytearray, str, int] | None:
        """Those values, their NumPy type and their checksum; or None if the file has fewer."""

def open_file(path: bytes, raw_dtype: str, /) -> File: ...
def list_manifests(folder: bytes, /) -> list[bytes]: ...
def read_manifest(path: bytes, /) -> tuple[bytes, str | None, list[tuple[Any, ...]]]:
    """The settings as JSON, the extension of a folder's results, and the entries."""

def path_of_line(line: bytes, /) -> str | None: ...
