"""Load frames from any supported input."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from tmgbook.errors import ParameterError
from tmgbook.media import arrays, images, video
from tmgbook.media.clip import read_clip
from tmgbook.media.source import FrameSource


def load_frames(
    path: str | PathLike,
    start: int = 0,
    stop: int | None = None,
    step: int = 1,
    crop: Sequence[int] | None = None,
    max_side: int | None = None,
    grey: bool = False,
    frame_axis: int | None = None,
    gather: bool = False,
) -> np.ndarray:
    """Read a video, an animation, a multi-page TIFF, a directory of images, or an array file.

    Each frame is cropped and resized as it is decoded, so the full-size clip is never in memory.

    Args:
        path: the file or directory.
        start: the index of the first frame, from 0.
        stop: the index to stop before. None reads to the end.
        step: the stride between frames. 2 selects every second frame.
        crop: (top, left, bottom, right) in the upright input's pixels, as slice bounds.
        max_side: downscale, after cropping, until neither side is longer than this.
        grey: whether to convert to greyscale.
        frame_axis: the axis of an array that indexes frames. By default it is the last in a .mat
            file, and otherwise the first. For a TIFF, 0 reads its channels as frames.
        gather: whether to read subdirectories too, and scale and pad images to their median size.

    Returns:
        float32 in [0, 1], (count, height, width, 3), or without the 3 if every frame is grey.
        Transparent pixels are composited over white.
    """
    source = open_source(path, frame_axis, gather)
    return read_clip(source, start, stop, step, crop, max_side, grey, gather).frames


def open_source(
    path: str | PathLike, frame_axis: int | None = None, recursive: bool = False
) -> FrameSource:
    """Open `path`. `frame_axis` is as in `load_frames`, and `recursive` adds subdirectories."""
    path = Path(path).expanduser()
    try:
        size = path.stat().st_size
    except FileNotFoundError:
        message = f"{path} does not exist. Check the path and the working directory."
        raise FileNotFoundError(message) from None
    suffix = path.suffix.lower() if path.is_file() else ""
    if path.is_file() and not size:
        raise ValueError(f"{path} is empty. Copy or export it again.")
    if suffix in arrays.SUFFIXES:
        return arrays.open_array_file(path, frame_axis)
    if frame_axis is not None and (frame_axis or suffix not in images.TIFF_SUFFIXES):
        raise ParameterError(t"`frame_axis` applies to arrays, or as 0 to a TIFF; got {path}.")
    if path.is_dir():
        return images.open_directory(path, recursive)
    if suffix in images.SUFFIXES:
        return images.open_image(path, frame_axis)
    return video.open_video(path)
