"""Read a still image, an animation, a multi-page TIFF or a directory of images."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import av
import numpy as np
from natsort import natsorted, ns
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from tmgbook.errors import ParameterError
from tmgbook.media import tiff
from tmgbook.media.decoding import choose_planar_format, merge_planes
from tmgbook.media.source import Frame, FrameSource

PILLOW_FORMATS = ["AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PCX", "PNG", "PPM", "QOI", "WEBP"]
PILLOW_FORMATS += ["DIB", "SGI", "SUN", "TGA"]
TIFF_SUFFIXES = {".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk"}
# These cannot be decoded. They are listed so that such files raise an error and are not skipped.
UNSUPPORTED_SUFFIXES = {".heic", ".heif", ".hif", ".jxl", ".jxr", ".exr", ".dcm", ".fit", ".fits"}
SUFFIXES = {x for x, name in Image.registered_extensions().items() if name in PILLOW_FORMATS}
SUFFIXES |= TIFF_SUFFIXES | UNSUPPORTED_SUFFIXES | {".mpo"}
# FFmpeg's decoders for the formats whose colour Pillow truncates to 8 bits.
HIGH_DEPTH_CODECS = {"PNG": "png", "PPM": "ppm", "JPEG2000": "jpeg2000"}
DEFAULT_DELAY_MS = 100  # what browsers use for a frame that specifies no delay
# A subdirectory that contains one of these sets of files is tmgbook's output, and is skipped.
OUTPUT_MARKERS = {"summary.png", "clusters.csv"}, {"summary.png", "poses.csv"}


def open_image(path: Path, frame_axis: int | None = None) -> FrameSource:
    """Open the image file at `path`, which may have several frames. See `tiff.list_frames`."""
    with _translate_errors(path):
        with path.open("rb") as file:
            is_tiff = file.read(4) in TiffImagePlugin.PREFIXES
        if is_tiff:
            keys = tiff.list_frames(path, frame_axis)
            count, decode_frames = len(keys), partial(_decode_tiff, path, keys)
        else:
            with Image.open(path, formats=PILLOW_FORMATS) as image:
                # An animated PNG may start with a default image that is not one of its frames.
                first = int(image.info.get("default_image", False))
                # A phone's JPEG may include a depth map or a preview as a second frame.
                count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1) - first
            decode_frames = partial(_decode_animation, path, first)

    def read_frames(selection: slice) -> Iterator[Frame]:
        indices = range(count)[selection]
        frames = decode_frames(indices)
        for index in indices:
            with _translate_errors(path, f" Frame {index} is the first that fails." * (count > 1)):
                frame = next(frames)
            yield frame

    return FrameSource(str(path), read_frames, lambda _: count)


def open_directory(path: Path, recursive: bool) -> FrameSource:
    """Open the images in `path` in natural order, and its subdirectories' if `recursive`."""
    files = list(_find_images(path, recursive))
    if not files:
        example = next(_find_images(path, recursive=True), None)
        hint = f"subdirectory, such as {example.parent}" if example else "directory of images"
        raise ValueError(f"There are no images in {path}. Pass a {hint}.")

    def read_frames(selection: slice) -> Iterator[Frame]:
        for index in range(len(files))[selection]:
            source = open_image(files[index])
            if source.count > 1:
                raise ValueError(
                    f"{source.name} contains {source.count} frames. Pass that file as the input, "
                    "or move it out of the directory."
                )
            (frame,) = source.read_frames(slice(None))
            yield Frame.from_index(source.name, frame.pixels, index)

    names = tuple(file.relative_to(path).as_posix() for file in files)
    return FrameSource(str(path), read_frames, lambda _: len(files), names)


def _find_images(path: Path, recursive: bool, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a directory's images, then each subdirectory's. `ancestors` breaks symlink cycles."""
    visible = [entry for entry in path.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    entries = natsorted(visible, lambda entry: (entry.stem, entry.name), alg=ns.IGNORECASE)
    yield from (file for file in entries if file.suffix.lower() in SUFFIXES and not file.is_dir())
    ancestors += (path.resolve(),)
    for subdirectory in filter(Path.is_dir, entries if recursive else []):
        is_output = any(names <= set(os.listdir(subdirectory)) for names in OUTPUT_MARKERS)
        if not is_output and subdirectory.resolve() not in ancestors:
            yield from _find_images(subdirectory, recursive, ancestors)


def _decode_animation(path: Path, first: int, indices: range) -> Iterator[Frame]:
    """Unselected frames are decoded too, since later pixels and timestamps depend on them."""
    time = 0.0
    with Image.open(path) as image:
        for index in range(indices[-1] + 1):
            image.seek(first + index)
            pixels = _decode_pixels(image, path)
            duration = (image.info.get("duration") or DEFAULT_DELAY_MS) / 1000
            if index in indices:
                yield Frame(f"frame {index} of {path}", pixels, time, duration)
            time += duration


def _decode_tiff(path: Path, keys: list[tiff.FrameKey], indices: range) -> Iterator[Frame]:
    frames = tiff.decode_frames(path, [keys[index] for index in indices])
    for index, frame in zip(indices, frames, strict=True):
        yield Frame.from_index(f"frame {index} of {path}", _apply_orientation(*frame), index)


def _decode_pixels(image: Image.Image, path: Path) -> np.ndarray:
    if _may_exceed_8_bits(image):
        decoder: av.VideoCodecContext
        decoder = av.CodecContext.create(HIGH_DEPTH_CODECS[str(image.format)], "r")  # type: ignore
        (frame,) = decoder.decode(av.Packet(path.read_bytes()))
        pixels = merge_planes(frame.reformat(format=choose_planar_format(frame)))
    elif image.mode.startswith(("I", "F")):  # `convert` would clip these to 8 bits
        pixels = np.asarray(image, np.float32 if image.mode == "F" else np.uint16)
    else:
        pixels = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    return _apply_orientation(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))


def _may_exceed_8_bits(image: Image.Image) -> bool:
    is_still_colour = image.mode in ("RGB", "RGBA") and not getattr(image, "is_animated", False)
    if not is_still_colour or image.format not in HIGH_DEPTH_CODECS:
        return False
    return image.format != "PNG" or image.tile[0].args.endswith(";16B")  # type: ignore


def _apply_orientation(pixels: np.ndarray, exif_orientation: int) -> np.ndarray:
    if exif_orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if exif_orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels[:, ::-1] if exif_orientation in (2, 3, 6, 7) else pixels


@contextmanager
def _translate_errors(path: Path, detail: str = "") -> Iterator[None]:
    """Convert the decoders' exceptions to a ValueError that names `path` and the cause."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except PermissionError, FileNotFoundError, MemoryError, ParameterError:
        raise
    except Image.DecompressionBombError:
        limit = tiff.MAX_PIXELS
        raise ValueError(f"{path} exceeds the limit of {limit:,} pixels. Resize it.") from None
    except UnidentifiedImageError:
        cause = "is not an image in a supported format" if path.stat().st_size else "is empty"
        raise ValueError(f"{path} {cause}. Replace it with a PNG, JPEG or TIFF.") from None
    except Exception as error:
        raise ValueError(f"{path} is truncated or corrupt ({error}).{detail}") from None
