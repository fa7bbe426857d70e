"""Write images and videos."""

import io
from collections.abc import Buffer, Callable, Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import imagecodecs
import numpy as np
from PIL import Image

from tmgbook.checks import scale_to_unit_range
from tmgbook.media.source import DEFAULT_FRAME_RATE
from tmgbook.media.yuv import YuvImage, convert_to_bt709

TIMESCALE = 120_000  # ticks per second. Common rates, such as 29.97, give integer durations.
BT709_TAGS = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709"}
# With B-frames, a variable-rate MP4 would declare the wrong duration.
ENCODER_OPTIONS = {"bf": "0", "color_range": "tv", **BT709_TAGS}
CONTAINER_FORMATS = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska"}
type FrameWriter = Callable[[YuvImage, float, float], None]


class _NamedFileIO(io.FileIO):
    def write(self, data: Buffer) -> int:
        try:
            return super().write(data)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.name)) from None


def create_file(path: Path | str) -> io.BufferedWriter:
    """Open `path` for binary writing. Unlike with `open`, the error of a failed write names it."""
    return io.BufferedWriter(_NamedFileIO(path, "w"))


def convert_to_uint8(image: np.ndarray) -> np.ndarray:
    """Quantise an `image` of uint8, uint16, or other values in [0, 1]."""
    return (255 * _convert_to_float(image) + 0.5).clip(0, 255).astype(np.uint8)


def _convert_to_float(image: np.ndarray) -> np.ndarray:
    result = scale_to_unit_range(image, np.result_type(image.dtype, np.float32))
    if image.dtype.kind in "iu" and (result.min() < 0 or result.max() > 1):
        raise ValueError(f"The range of {image.dtype} is unknown. Pass uint8, uint16 or floats.")
    return result


def broadcast_to_rgb(image: np.ndarray) -> np.ndarray:
    """A read-only view of a grey or RGB `image` with three channels."""
    return np.broadcast_to(np.atleast_3d(image), (*image.shape[:2], 3))


def save_picture(
    path: Path | str, image: np.ndarray, alpha: np.ndarray | None = None, bit_depth: int = 8
) -> None:
    """Write `image` and any `alpha`, uint8, uint16 or in [0, 1], in the format of `path`'s suffix.

    A `bit_depth` of 16 needs a PNG.
    """
    image, suffix = _convert_to_float(image), Path(path).suffix.lower()
    if alpha is not None:
        image = np.dstack([broadcast_to_rgb(image), _convert_to_float(alpha)])
    formats = Image.registered_extensions() if bit_depth == 8 else {".png": "PNG"}
    if formats.get(suffix) not in Image.SAVE:
        raise ValueError(f"Cannot write {path} with bit_depth={bit_depth}. Use the suffix .png.")
    buffer = io.BytesIO()  # so that an image that cannot be encoded leaves `path` as it was
    if bit_depth == 8:
        Image.fromarray(convert_to_uint8(image)).save(buffer, formats[suffix])
    else:
        levels = (65535 * image.clip(0, 1)).round().astype(np.uint16, order="C")
        buffer.write(imagecodecs.png_encode(levels))
    with create_file(path) as file:
        file.write(buffer.getbuffer())


def save_video(
    path: Path | str, frames: Iterable[np.ndarray], frames_per_second: float = DEFAULT_FRAME_RATE
) -> None:
    """Write grey or RGB `frames`, uint8, uint16 or in [0, 1], to `path` as H.264."""
    with open_video_writer(path, preset="fast", crf="16") as write_frame:
        for index, frame in enumerate(frames):
            image = convert_to_bt709(convert_to_uint8(broadcast_to_rgb(frame)))
            write_frame(image, index / frames_per_second, 1 / frames_per_second)


@contextmanager
def open_video_writer(path: Path | str, **x264_options: str) -> Iterator[FrameWriter]:
    """Yield `write_frame(image, time, duration)`, which encodes to `path` with `x264_options`.

    Each image is from `convert_to_bt709`, and times are seconds.
    """
    if not (container_format := CONTAINER_FORMATS.get(Path(path).suffix.lower())):
        raise ValueError(f"Cannot write {path}. Use the suffix {', '.join(CONTAINER_FORMATS)}.")
    pending_durations: dict[int | None, int] = {}  # by pts, for the frames in the encoder's buffer

    def write_frame(image: YuvImage, time: float, duration: float) -> None:
        if not container.streams:
            rate = Fraction(1 / duration).limit_denominator(1001)
            options = ENCODER_OPTIONS | x264_options
            context = container.add_stream("libx264", rate, options=options).codec_context
            context.height, context.width = image.shape[:2]
            context.time_base, context.thread_type = Fraction(1, TIMESCALE), "AUTO"
        buffer = np.concatenate(image.planes, axis=None).reshape(-1, image.shape[1])
        frame = av.VideoFrame.from_numpy_buffer(buffer, "yuv420p")
        frame.pts, frame.time_base = round(time * TIMESCALE), Fraction(1, TIMESCALE)
        pending_durations[frame.pts] = round(duration * TIMESCALE)
        encode_frame(frame)

    def encode_frame(frame: av.VideoFrame | None) -> None:
        for packet in container.streams.video[0].encode(frame):
            packet.duration = pending_durations.pop(packet.pts)
            container.mux(packet)

    with create_file(path) as file, av.open(file, "w", format=container_format) as container:
        yield write_frame
        if container.streams:
            encode_frame(None)
