"""Sequences of frames whose memory does not grow with their length."""

import pickle
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Any

import numpy as np

from tmgbook.checks import scale_to_unit_range
from tmgbook.imaging.boxes import Shape

MAX_MEMORY_BYTES = 32_000_000  # a longer `DiskList` moves to its file


class DiskList(Sequence):
    """An append-only, thread-safe list in an unnamed temporary file in `directory`."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.lock, self.offsets = directory, threading.Lock(), list[int]()
        self.file = SpooledTemporaryFile(MAX_MEMORY_BYTES, dir=str(directory))  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, index: Any) -> Any:
        with self.lock:
            self.file.seek(self.offsets[index])
            return pickle.load(self.file)

    def append(self, item: object) -> None:
        with self.lock:
            self.offsets.append(self.file.seek(0, 2))
            try:
                pickle.dump(item, self.file)
                self.file.flush()
            except OSError as error:
                with suppress(OSError):  # closing tries the write again
                    self.file.close()
                raise OSError(
                    f"Cannot write the temporary cache of frames in {self.directory}: "
                    f"{error.strerror}. Any earlier results are intact."
                ) from None


class FrameStack:
    """A read-only array of `shape` and `dtype`, which converts `frames` as they are indexed."""

    def __init__(self, frames: Sequence[np.ndarray], shape: Shape, dtype: np.dtype) -> None:
        self.frames, self.shape, self.dtype = frames, shape, dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: int | slice) -> np.ndarray:
        indices = range(len(self))[key]
        if isinstance(indices, int):
            return self[indices : indices + 1][0]
        stack = np.empty((len(indices), *self.shape[1:]), self.dtype)
        for target, index in zip(stack, indices, strict=True):
            frame = self.frames[index]
            frame = frame if frame.dtype == self.dtype else scale_to_unit_range(frame)
            np.atleast_3d(target)[:] = np.atleast_3d(frame)
        return stack
