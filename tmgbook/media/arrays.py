"""Read a stack of frames from a NumPy or MATLAB file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.lib.npyio import NpzFile
from numpy.lib.stride_tricks import as_strided
from scipy.io import matlab

from tmgbook.errors import ParameterError
from tmgbook.media.source import Frame, FrameSource

SUFFIXES = {".npy", ".npz", ".mat"}
# From a substring of a library's error message to the cause that is reported.
ERROR_CAUSES = {
    "greater than file size": "it is truncated",
    "could not read bytes": "it is truncated",
    "Python objects": "it contains Python objects, such as images of several sizes",
    "magic string": "it was not written by numpy.save",
    "not a zip file": "it is truncated, or was not written by numpy.savez",
}


def open_array_file(path: Path, frame_axis: int | None) -> FrameSource:
    """Open the only stack in `path`. `frame_axis` defaults to -1 for .mat, and otherwise to 0."""
    stack = _load_stack(path)
    shape = stack.shape
    if frame_axis is None:
        if stack.ndim == 3 and shape[-1] in (3, 4):
            raise ParameterError(
                t"{path} is ambiguous: an array of shape {shape} could be one colour image or "
                t"several grey frames. If they are frames, set `frame_axis`."
            )
        frame_axis = -1 if path.suffix.lower() == ".mat" else 0
    if not -stack.ndim <= frame_axis < stack.ndim:
        raise ParameterError(t"`frame_axis`={frame_axis} is out of range: {path} is {shape}.")
    stack = np.moveaxis(stack, frame_axis, 0)
    if stack.ndim == 4 and stack.shape[3] not in (1, 3, 4):
        if stack.shape[1] not in (1, 3):
            raise ParameterError(
                t"{path} is ambiguous: with frames on axis {frame_axis}, its shape {shape} has no "
                t"channel axis. Set `frame_axis`."
            )
        stack = np.moveaxis(stack, 1, 3)
    stack = stack[..., 0] if stack.shape[3:] == (1,) else stack
    source = open_stack(stack, str(path))
    if not isinstance(stack, np.memmap) or stack.strides[0] < max(stack.strides):
        return source

    def read_frames(selection: slice) -> Iterator[Frame]:
        """Map the file anew for each frame, since the pages of one mapping would stay resident."""
        for index in range(len(stack))[selection]:
            view = as_strided(open_memmap(path, "r"), stack.shape, stack.strides)
            yield from open_stack(view, str(path)).read_frames(slice(index, index + 1))

    return replace(source, read_frames=read_frames)


def open_stack(stack: np.ndarray, name: str) -> FrameSource:
    """A source over the first axis of `stack`. Error messages call it `name`."""

    def read_frames(selection: slice) -> Iterator[Frame]:
        for index in range(len(stack))[selection]:
            pixels = np.asarray(stack[index], stack.dtype.newbyteorder("="))
            yield Frame.from_index(f"frame {index} of {name}", pixels, index)

    return FrameSource(name, read_frames, lambda _: len(stack))


def _load_variables(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".npy":
        return {"the array": open_memmap(path, "r")}
    if path.suffix.lower() == ".npz":
        arrays = {}
        with NpzFile(path) as archive:  # type: ignore[arg-type]
            for name in archive:
                with suppress(ValueError):  # pickled objects, which are unsafe to load
                    arrays[name] = archive[name]
        return arrays
    try:
        version = matlab.matfile_version(path)[0]
    except ValueError, IndexError, matlab.MatReadError:
        version = None
    if version is None or version > 1:
        actual = "MATLAB v7.3" if version else "not MATLAB binary. Octave's default is text"
        raise ValueError(f"its format is {actual}. Save it again with '-v7'")
    # MATLAB stores logicals and integral doubles as uint8, where 1 would be nearly black.
    return matlab.loadmat(path, mat_dtype=True)


def _load_stack(path: Path) -> np.ndarray:
    try:
        variables = _load_variables(path)
    except PermissionError, MemoryError:
        raise
    except Exception as error:  # each format raises its own exception types
        cause = next((ERROR_CAUSES[text] for text in ERROR_CAUSES if text in str(error)), error)
        raise ValueError(f"{path} is not an array that can be read: {cause}.") from None
    arrays = {name: value for name, value in variables.items() if isinstance(value, np.ndarray)}
    stacks = {
        name: array
        for name, array in arrays.items()
        if array.ndim in (3, 4) and array.size and array.dtype.kind in "biuf"
    }
    if len(stacks) != 1:
        listing = ", ".join(f"{name} {x.shape} {x.dtype}" for name, x in (stacks or arrays).items())
        cause = "is ambiguous: it contains several stacks" if stacks else "contains no stack"
        raise ValueError(
            f"{path} {cause} of frames ({listing or 'no numeric array'}). Save one array of "
            "real numbers, with 3 or 4 axes."
        )
    return stacks.popitem()[1]
