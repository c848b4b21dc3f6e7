"""What `glmvis encode` has written, by the path of each input."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from glmvis import _core
from glmvis._errors import InputError


class Entry(NamedTuple):
    """A line of a manifest."""

    written_ns: int
    name: str
    path: str
    error: str | None
    has_result: bool
    checksum: int
    shape: list[int]
    grid_thw: tuple[int, int, int]


class Results(Mapping[str, NDArray[Any]]):
    """A read-only mapping from each input's path to its array, for a folder of results or a matrix.

    An array is read when it is asked for, and checked against the manifest. bf16 becomes float32, exactly.
    """

    settings: dict[str, Any]
    """What the results were made with."""
    failures: dict[str, str]
    """The cause for each input whose last attempt failed. It may still have a result from an earlier one."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        os.stat(path)
        self._path = os.path.abspath(path)
        self._matrix: _core.File | None = None
        self._entries: dict[str, list[Entry]] = {}  # what each input's result may be, the latest last
        self._first_rows: dict[str, int] = {}
        if os.path.isdir(path):
            self._open_folder()
        else:
            self._open_matrix()

    def _read_manifests(self, paths: list[bytes]) -> list[Entry]:
        entries: list[Entry] = []
        for path in paths:
            header, self._extension, lines = _core.read_manifest(path)
            self.settings = json.loads(header)
            entries += map(Entry._make, lines)
        if len(paths) > 1:
            entries.sort(key=lambda entry: entry.written_ns)
        latest = {entry.path: entry for entry in entries}
        self.failures = {path: entry.error for path, entry in latest.items() if entry.error is not None}
        return entries

    def _open_folder(self) -> None:
        manifests = _core.list_manifests(os.fsencode(self._path))
        if not manifests:
            raise InputError(f"{self._path!r} has no manifest; name the folder that `glmvis encode` wrote")
        latest = {entry.name: entry for entry in self._read_manifests(manifests)}
        by_age = sorted((entry for entry in latest.values() if entry.has_result), key=lambda entry: entry.written_ns)
        self._entries = dict(sorted({entry.path: [entry] for entry in by_age}.items()))

    def _open_matrix(self) -> None:
        manifest = f"{self._path}.manifest.jsonl"
        if not os.path.exists(manifest):
            raise InputError(f"{self._path!r} is not a matrix of several inputs' results: it has no manifest beside it")
        known: dict[str, list[Entry]] = {}
        for entry in self._read_manifests([os.fsencode(manifest)]):
            if entry.has_result:
                known.setdefault(entry.path, []).append(entry)
        self._matrix = _core.open_file(os.fsencode(self._path), self.settings["dtype"])
        with open(f"{self._path}.paths.txt", "rb") as lines:
            paths = [_core.path_of_line(line) for line in lines]
        is_pooled = self.settings["pool"] != "none"
        first_rows = range(len(paths)) if is_pooled else np.load(f"{self._path}.index.npy")[:, 0].tolist()
        if len(first_rows) != len(paths):
            raise self._damaged("its index")
        values = 0
        for path, first_row in zip(paths, first_rows, strict=True):
            if path not in known:
                raise self._damaged("its list of paths")
            self._entries[path] = known[path]
            self._first_rows[path] = first_row
            values += min(math.prod(entry.shape) for entry in known[path])
        # A run that is under way may know an input by two shapes.
        if values != self._matrix.count() and all(len(entries) == 1 for entries in known.values()):
            raise self._damaged("its list of paths")

    def _damaged(self, what: str) -> InputError:
        return InputError(
            f"{self._path!r}: {what} is damaged or has been replaced; run `glmvis encode` again, and reopen it"
        )

    def _read(self, path: str) -> tuple[Entry, NDArray[Any]]:
        for entry in reversed(self._entries[path]):
            if self._matrix:
                file, first = self._matrix, self._first_rows[path] * math.prod(entry.shape[1:])
            else:
                name = os.path.join(self._path, f"{entry.name}{self._extension}")
                file, first = _core.open_file(os.fsencode(name), self.settings["dtype"]), 0
            if not (read := file.read(first, math.prod(entry.shape))):
                continue
            values, dtype, checksum = read
            if not entry.checksum or entry.checksum == (checksum if self._matrix else file.checksum()):
                array = np.frombuffer(values, dtype).reshape(entry.shape)
                return entry, array.astype(np.float16, copy=False) if self.settings["dtype"] == "f16" else array
        raise self._damaged(f"the result of {path!r}")

    def __getitem__(self, path: str | os.PathLike[str]) -> NDArray[Any]:
        return self._read(os.fspath(path))[1]

    def grid_thw(self, path: str | os.PathLike[str]) -> tuple[int, int, int]:
        """As a Result has it."""
        entries = self._entries[os.fspath(path)]
        return (entries[0] if len(entries) == 1 else self._read(os.fspath(path))[0]).grid_thw

    def __contains__(self, path: object) -> bool:
        return (os.fspath(path) if isinstance(path, os.PathLike) else path) in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return f"<glmvis.Results of {len(self)} inputs in {self._path!r}>"

    def __reduce__(self) -> Any:
        return type(self), (self._path,)
