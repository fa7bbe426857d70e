"""Select, crop and resize a source's frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tmgbook.checks import check_count, scale_to_unit_range
from tmgbook.errors import ParameterError
from tmgbook.imaging.boxes import Shape
from tmgbook.media.cache import DiskList, FrameStack
from tmgbook.media.source import Frame, FrameSource
from tmgbook.media.yuv import BT601, YuvImage
from tmgbook.progress import create_progress_bar

MAX_VALUES = 500_000_000  # frames x height x width x channels: 2 GB of float32
KEYFRAME_COUNT, MAX_KEYFRAME_STRIDE = 24, 10  # a long clip has more than that count


@dataclass(frozen=True, eq=False)
class Clip:
    """Frames at the working size, with what is needed to read them again at full size."""

    frames: Any  # an array as `load_frames` returns it, or a `FrameStack` if they are cached
    source: FrameSource
    selection: slice  # of the source's frames
    crop: Sequence[int] | None
    sizes: list[Shape]  # (height, width) of each frame, after cropping and before resizing
    dtypes: set[np.dtype]  # of the frames that `read_full_frames` yields
    keyframes: Sequence[np.ndarray | YuvImage]  # if cached: some frames at full size
    keyframe_stride: int  # keyframe k is frame k * keyframe_stride

    @property
    def indices(self) -> range:
        """The index of each frame in the source."""
        start, step = self.selection.start, self.selection.step
        return range(start, start + step * len(self.frames), step)


def read_clip(
    source: FrameSource,
    start: int = 0,
    stop: int | None = None,
    step: int = 1,
    crop: Sequence[int] | None = None,
    max_side: int | None = None,
    grey: bool = False,
    gather: bool = False,
    cache_directory: Path | None = None,
) -> Clip:
    """Read frames from `source`. The parameters up to `gather` are those of `load_frames`.

    With a `cache_directory`, the frames are kept on disk there, and their number has no limit.
    """
    check_count("start", start, 0)
    check_count("step", step, 1)
    for name, value in ("stop", stop), ("max_side", max_side):
        if value is not None:
            check_count(name, value, 1)
    selection = slice(start, stop, step)
    expected_count = len(range(source.count_frames(stop))[selection])
    stride = min(ceil(expected_count / KEYFRAME_COUNT) or 1, MAX_KEYFRAME_STRIDE)
    frames, keyframes = (
        DiskList(cache_directory) if cache_directory else list[Any]() for _ in range(2)
    )
    sizes, dtypes, formats = [], set(), []
    with create_progress_bar("Reading", expected_count) as bar:
        for frame in read_full_frames(source, selection, crop, gather, allow_yuv=True):
            if cache_directory and len(frames) % stride == 0:
                keyframes.append(frame.pixels)
            sizes.append(frame.pixels.shape[:2])
            dtypes.add(frame.pixels.dtype)
            scale = min(1, (max_side or np.inf) / max(sizes[-1]))
            image = _reduce_channels(_rescale_image(frame.pixels, scale), grey)
            if image.dtype.kind == "f" and not source.is_normalized:
                image.clip(0, 1, out=image)  # removes rounding error
            frames.append(image)
            formats.append((image.shape, image.dtype))
            if not cache_directory and max(expected_count, len(frames)) * image.size > MAX_VALUES:
                raise ParameterError(
                    t"{source.name} would exceed the limit of {MAX_VALUES:,} values. "
                    t"Lower `max_side`, or select fewer frames with `step` or `stop`."
                )
            bar.update()
    if not frames:
        raise ParameterError(
            t"{source.name} has no frames between `start`={start} and `stop`={stop}. "
            t"It has {source.count}."
        )
    shapes, working_dtypes = zip(*formats, strict=True)
    size = np.quantile([shape[:2] for shape in shapes], 0.5, axis=0, method="higher")
    if any(shape[:2] != tuple(size) for shape in shapes):
        frames, working_dtypes = [_letterbox_image(frame, size) for frame in frames], ()
    dtype = working_dtypes[0] if cache_directory and len(set(working_dtypes)) == 1 else np.float32
    channels = max(shape[2:] for shape in shapes)
    stack = FrameStack(frames, (len(frames), *size.tolist(), *channels), np.dtype(dtype))
    stack_or_array = stack if cache_directory else stack[:]
    return Clip(stack_or_array, source, selection, crop, sizes, dtypes, keyframes, stride)


def read_full_frames(
    source: FrameSource,
    selection: slice,
    crop: Sequence[int] | None,
    allow_mixed_sizes: bool = False,
    allow_yuv: bool = False,
) -> Iterator[Frame]:
    """Yield the `selection` of `source`, cut to `crop`: grey or RGB, in uint8, uint16 or floats.

    Frames of different sizes raise ValueError, unless `allow_mixed_sizes`. Pixels are arrays, but
    with `allow_yuv` those of an ordinary video are a `YuvImage`.
    """
    first = None
    for frame in source.read_frames(selection):
        height, width = frame.pixels.shape[:2]
        first = first or (frame.name, height, width)
        if not allow_mixed_sizes and (height, width) != first[1:]:
            raise ValueError(
                f"The images differ in size: {frame.name} is {height} x {width}, but {first[0]} is "
                f"{first[1]} x {first[2]}. Crop or resize them to one size."
            )
        pixels = _composite_over_white(source.normalize_pixels(_crop_frame(frame, crop)))
        yield replace(frame, pixels=pixels if allow_yuv else np.asarray(pixels))


def _crop_frame(frame: Frame, crop: Sequence[int] | None) -> np.ndarray:
    if crop is None:
        return frame.pixels
    height, width = frame.pixels.shape[:2]
    if np.shape(crop) == (4,) and all(isinstance(bound, Integral) for bound in crop):
        top, left, bottom, right = crop
        if 0 <= top < bottom <= height and 0 <= left < right <= width:
            return frame.pixels[top:bottom, left:right]
    raise ParameterError(
        t"`crop` must be integers (top, left, bottom, right) inside {frame.name}, which is "
        t"{height} high and {width} wide; got {crop}."
    )


def _composite_over_white(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2:] != (4,):
        return pixels
    rgb, alpha = np.split(scale_to_unit_range(pixels), [3], axis=2)
    composite = rgb * alpha + (1 - alpha)
    if pixels.dtype.kind == "f":
        return composite
    return (composite * np.iinfo(pixels.dtype).max).round().astype(pixels.dtype)


def _rescale_image(pixels: np.ndarray | YuvImage, scale: float) -> np.ndarray:
    """A copy resized by `scale`, with a low-pass filter so that fine texture does not alias."""
    if scale == 1:
        return np.array(pixels)  # a view would keep the uncropped frame in memory
    height, width = (max(1, round(side * scale)) for side in pixels.shape[:2])
    if isinstance(pixels, YuvImage):
        return pixels.resize((height, width))
    # Pillow supports several channels only in 8 bits.
    is_8_bit = pixels.dtype == np.uint8
    planes = (
        [pixels] if is_8_bit else np.unstack(np.atleast_3d(scale_to_unit_range(pixels)), axis=2)
    )
    resized = [
        Image.fromarray(plane).resize((width, height), Image.Resampling.HAMMING, reducing_gap=3)
        for plane in planes
    ]
    return np.dstack(list(map(np.asarray, resized))).reshape(height, width, *pixels.shape[2:])


def _reduce_channels(pixels: np.ndarray, grey: bool) -> np.ndarray:
    """Drop the channel axis if `grey` is set, or if the three channels are equal."""
    if pixels.ndim == 2:
        return pixels
    if (pixels[..., 0] == pixels[..., 1]).all() and (pixels[..., 0] == pixels[..., 2]).all():
        return pixels[..., 0].copy()
    return scale_to_unit_range(pixels) @ np.array(BT601, np.float32) if grey else pixels


def _letterbox_image(pixels: np.ndarray, size: np.ndarray) -> np.ndarray:
    """`pixels` as float32, scaled to fit `size`, and centred and padded with their edge."""
    image = np.atleast_3d(scale_to_unit_range(pixels))
    image = _rescale_image(image, min(size / image.shape[:2]))
    padding = [(gap // 2, gap - gap // 2) for gap in size - image.shape[:2]]
    return np.pad(image, [*padding, (0, 0)], "edge")
