"""Decode a TIFF by its series and axes, which include the layouts of ImageJ and OME."""

import logging
from collections.abc import Iterator
from math import prod
from pathlib import Path

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from tmgbook.errors import ParameterError

MAX_PIXELS = 178_956_970  # per image: Pillow's limit, applied to tifffile too
MAX_LONE_CHANNELS = 4  # a longer C axis with no other is frames, as tifffile labels them so
PILLOW_MODES = {PHOTOMETRIC.YCBCR: "YCbCr", PHOTOMETRIC.CIELAB: "LAB"}
type FrameKey = tuple[int, list[int]]  # the index of a series, and of each channel's plane in it
# Without a handler, tifffile's warnings about a corrupt file are printed as well as our error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def list_frames(path: Path, frame_axis: int | None) -> list[FrameKey]:
    """The frames of `path` in file order, without thumbnails. `frame_axis` 0 makes C frames."""
    with TiffFile(path, _multifile=False) as tiff:
        _check_length(tiff)
        full_size = [x for x in tiff.series if not x.keyframe.is_reduced] or tiff.series[:1]
        if len(full_size) > 1 and tiff.is_ome and max(map(len, full_size)) > 1:
            raise ParameterError(t"{path} has {len(full_size)} stacks. Save one as its own file.")
        frames = [
            (series[0 if series.is_truncated else planes[0]].offset, number, planes)  # type: ignore
            for number, series in enumerate(tiff.series)
            if series in full_size
            for planes in _group_planes(series, path, frame_axis).tolist()
        ]
    # tifffile groups pages without metadata by their format, which can reorder them.
    return [frame[1:] for frame in (sorted(frames) if len(full_size) > 1 else frames)]


def decode_frames(path: Path, keys: list[FrameKey]) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the frames `keys` of `path` as grey, RGB or RGBA, each with its EXIF orientation."""
    with TiffFile(path, _multifile=False) as tiff:
        all_series = list(tiff.series)
        for number, planes in keys:
            page = (series := all_series[number]).keyframe
            channels = [_convert_samples(_read_plane(series, index), page) for index in planes]
            if len(channels) > 1:  # as red, green and blue
                channels = [np.dstack([*channels, np.zeros_like(channels[0])])[..., :3]]
            yield channels[0], page.tags.valueof("Orientation", 1)


def _check_length(tiff: TiffFile) -> None:
    """tifffile reads a truncated file as a shorter one, with only a warning."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if not tiff.pages or any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise EOFError(f"it ends after {len(tiff.pages)} pages")
    count = (tiff.imagej_metadata or {}).get("images", 1)
    if len(tiff.pages) == 1 < count and count * tiff.pages.first.nbytes > tiff.filehandle.size:
        raise EOFError(f"it is too short for its {count} images")


def _group_planes(series: TiffPageSeries, path: Path, frame_axis: int | None) -> np.ndarray:
    """The indices of the planes of `series`, as (frames, channels)."""
    page = series.keyframe
    if page.imagelength * page.imagewidth > MAX_PIXELS:
        raise Image.DecompressionBombError
    planes = np.arange(series.size // page.size)
    rank = next(n for n in range(series.ndim + 1) if prod(series.shape[:n]) == len(planes))
    if not series.is_truncated:  # the other planes of an OME series are in other files
        planes = planes[[plane is not None for plane in series]]
    coordinates = np.unravel_index(planes, (1, *series.shape[:rank]))[1:]
    sizes = [(axis, len(set(x))) for axis, x in zip(series.axes, coordinates, strict=False)]
    sizes = [(axis, size) for axis, size in sizes if size > 1]
    channel_count = dict(sizes).get("C", 1)
    if len(sizes) == 1 and (frame_axis == 0 or channel_count > MAX_LONE_CHANNELS):
        return planes[:, None]
    sample_count = channel_count * min(page.samplesperpixel, 3)
    if len(sizes) > 1 + (channel_count > 1) or sample_count > 3 or page.imagedepth > 1:
        raise ParameterError(
            t"{path} is ambiguous: its axes are {series.axes}, of shape {series.shape}. Save one "
            t"axis of frames with at most 3 channels, as with ImageJ's Image > Duplicate or "
            t"Z Project. If its only axis is frames, set `frame_axis`=0."
        )
    is_channel_major = channel_count > 1 and sizes[0][0] == "C"
    return planes.reshape(-1, channel_count, order="F" if is_channel_major else "C")


def _read_plane(series: TiffPageSeries, index: int) -> np.ndarray:
    """The samples of plane `index`, as (height, width, samples)."""
    page = series.keyframe
    if series.is_truncated:  # only the first plane has a header, and the rest follow it
        page.parent.filehandle.seek(page.dataoffsets[0] + index * page.nbytes)
        dtype = series.dtype.newbyteorder(page.parent.byteorder)
        samples = page.parent.filehandle.read_array(dtype, page.size)
    else:
        samples = series[index].asarray()  # type: ignore[union-attr]
    planar = samples.reshape(page.shaped)[:, 0]
    return np.moveaxis(planar, 0, -1).reshape(page.imagelength, page.imagewidth, -1)


def _convert_samples(samples: np.ndarray, page: TiffPage) -> np.ndarray:
    """`samples` as grey, RGB or RGBA. Unsigned ones of up to 16 bits fill their dtype's range."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        colours = np.asarray(page.colormap).T[samples[..., 0]]
        return colours if page.bitspersample > 8 else (colours >> 8).astype(np.uint8)
    if samples.dtype.kind in "bu" and page.bitspersample in {*range(16)} - {8}:
        dtype = np.uint8 if page.bitspersample < 8 else np.uint16
        samples = np.rint(samples / (2**page.bitspersample - 1) * np.iinfo(dtype).max).astype(dtype)
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # decoded to RGB already
    if page.photometric in PILLOW_MODES and not is_jpeg:
        mode, size = PILLOW_MODES[PHOTOMETRIC(page.photometric)], samples.shape[1::-1]
        levels = samples[..., :3].astype(np.uint8, casting="safe").tobytes()
        return np.asarray(Image.frombytes(mode, size, levels).convert("RGB"))
    white = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1
    colours, extras = np.split(samples, [samples.shape[2] - len(page.extrasamples)], axis=2)
    if page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.SEPARATED):
        colours = ~colours if colours.dtype.kind in "iu" else -colours
    if page.photometric == PHOTOMETRIC.SEPARATED:  # CMYK
        colours = (colours[..., :3] * (colours[..., 3:4] / white)).astype(samples.dtype)
    if page.extrasamples[:1] == (EXTRASAMPLE.UNASSALPHA,):
        return np.dstack([colours.repeat(3 // colours.shape[2], axis=2), extras[..., 0]])
    if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):  # premultiplied, so it adds to white
        colours = np.minimum(colours, extras[..., :1]) + (white - extras[..., :1])
    elif colours.shape[2] < 3 <= samples.shape[2]:  # colour that is not tagged as RGB
        colours = samples
    return colours[..., :3] if colours.shape[2] >= 3 else colours[..., 0]
