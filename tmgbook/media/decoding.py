"""Decode video with FFmpeg, and reject files that are truncated or are not video."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import av
import cv2
import numpy as np

from tmgbook.errors import ParameterError
from tmgbook.media.source import DEFAULT_FRAME_RATE

FORMAT_HINT = "Pass a video, a GIF, a TIFF, a directory of images, or a .npy, .npz or .mat file."
# Truncation can remove the index at the end of these files, which leaves them unrecognisable.
SUFFIXES = {".mp4", ".m4v", ".mov", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".mts", ".mpg"}
TEXT_CODECS = {"ansi", "bintext", "xbin", "idf"}  # FFmpeg renders text files as video
# FFmpeg's native decoders ignore the alpha channel, which WebM stores as side data.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# The header field with the approximate file size in AVI, Matroska and WMV, and its byte order.
SIZE_FIELDS: dict[bytes, Literal["little", "big"]] = {
    rb"RIFF(.{4})AVI ": "little",
    rb"\x1aE\xdf\xa3.{,60}\x18S\x80g\x01(.{7})": "big",
    rb"0&\xb2u.*?\xa1\xdc\xab\x8c.{36}(.{8})": "little",
}


@contextmanager
def open_stream(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """Yield the container at `path` and its first video stream that is not cover art or text."""
    with path.open("rb") as file:  # FFmpeg would parse a file name as a URL or a pattern
        try:
            container = av.open(file, "r")
        except av.FFmpegError, OSError:
            raise _build_format_error(path) from None
        with container:
            cover_art = av.stream.Disposition.attached_pic
            streams = [s for s in container.streams.video if not s.disposition & cover_art]
            if not streams and container.streams.audio:
                raise ValueError(f"{path} is not a video: it has only audio. {FORMAT_HINT}")
            has_frames = streams and container.duration
            if has_frames and not streams[0].codec_context and next(container.demux()).size:
                raise ValueError(f"{path} has an unsupported codec. Export it as H.264.")
            if not streams or not streams[0].codec_context or streams[0].name in TEXT_CODECS:
                raise _build_format_error(path)
            # By default FFmpeg generates missing timestamps, and they can be out of order.
            container.flags &= ~av.container.Flags.gen_pts.value
            yield container, streams[0]


def decode_frames(path: Path) -> Iterator[av.VideoFrame]:
    """Yield every frame of `path`, then raise ValueError if it ended before its header says."""
    frame_count, end_time, max_gap, is_corrupt = 0, 0.0, 0.0, False
    with open_stream(path) as (container, stream):
        decoder = _create_decoder(stream)
        # Truncating an AVI reduces its duration, but not its frame count.
        expected_duration = max(
            (container.duration or 0) / av.time_base, stream.frames * float(stream.time_base or 0)
        )
        try:
            for packet in container.demux():  # includes audio, which may outlast the video
                timestamp = packet.dts if packet.pts is None else packet.pts
                if packet.size and timestamp is not None:
                    packet_end = float((timestamp + (packet.duration or 0)) * packet.time_base)
                    max_gap = max(max_gap, packet_end - end_time if end_time else 0)
                    end_time = max(end_time, packet_end)
                is_corrupt |= packet.is_corrupt
                if packet.stream is stream and not (is_corrupt and packet.size):
                    for frame in decoder.decode(packet):
                        frame.pts = frame.dts if frame.pts is None else frame.pts  # AVI has no pts
                        frame.time_base = stream.time_base
                        yield frame
                        frame_count += 1
        except av.FFmpegError:
            is_corrupt = True
        tolerance = 1.5 * max(max_gap, 1 / float(stream.guessed_rate or DEFAULT_FRAME_RATE))
    if not frame_count:
        raise _build_format_error(path)
    if is_corrupt or end_time + tolerance < expected_duration or _is_shorter_than_declared(path):
        raise ParameterError(
            t"{path} is truncated or corrupt: {frame_count} frames can be read. Use "
            t"`stop`={frame_count} to load those, or copy the file again."
        )


def choose_planar_format(frame: av.VideoFrame) -> str:
    """The planar RGB pixel format that preserves the bit depth and alpha of `frame`.

    FFmpeg converts to planar formats twice as fast, and can corrupt packed 16-bit ones.
    """
    components = frame.format.components
    has_alpha = frame.format.has_palette or any(component.is_alpha for component in components)
    return ("gbrap" if has_alpha else "gbrp") + "16le" * (components[0].bits > 8)


def get_planes(frame: av.VideoFrame) -> list[np.ndarray]:
    """A view of each plane of a planar `frame`."""
    dtype = np.dtype(np.uint8 if frame.format.components[0].bits == 8 else "<u2")
    return [
        np.frombuffer(plane, dtype).reshape(plane.height, -1)[:, : plane.width]  # type: ignore
        for plane in frame.planes
    ]


def merge_planes(frame: av.VideoFrame) -> np.ndarray:
    """An RGB or RGBA array, from a `frame` in a format of `choose_planar_format`."""
    green, blue, red, *alpha = get_planes(frame)
    return cv2.merge([red, green, blue, *alpha])


def _create_decoder(stream: av.VideoStream) -> av.VideoCodecContext:
    tags = {name.lower(): value for name, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and stream.name in ALPHA_DECODERS:
        return av.CodecContext.create(ALPHA_DECODERS[stream.name], "r")  # type: ignore
    stream.codec_context.thread_type = "AUTO"
    return stream.codec_context


def _build_format_error(path: Path) -> ValueError:
    alternative = ", or is truncated: 0 frames can be read" * (path.suffix.lower() in SUFFIXES)
    return ValueError(f"{path} is not a video{alternative}. {FORMAT_HINT}")


def _is_shorter_than_declared(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(4096)
    return any(
        int.from_bytes(match[1], byte_order) > path.stat().st_size
        for pattern, byte_order in SIZE_FIELDS.items()
        # A field of 0xFF bytes means that the size is unknown.
        if (match := re.match(pattern, header, re.DOTALL)) and match[1].strip(b"\xff")
    )
