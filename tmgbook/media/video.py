"""Read video as a player displays it: upright, deinterlaced, tone-mapped and timed."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import chain, groupby, islice
from pathlib import Path

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import ColorRange

from tmgbook.media.decoding import (
    choose_planar_format,
    decode_frames,
    get_planes,
    merge_planes,
    open_stream,
)
from tmgbook.media.source import DEFAULT_FRAME_RATE, Frame, FrameSource
from tmgbook.media.yuv import BT601, BT709, YuvImage

LUMA_WEIGHTS = {1: BT709, 2: BT601, 5: BT601, 6: BT601}  # by H.273's matrix. 2 is unspecified.
HDR_TRANSFERS = 16, 18  # PQ and HLG, among the transfer characteristics of ITU-T H.273
TONE_MAPPING = ":out_primaries=bt709:out_transfer=iec61966-2-1:intent=relative_colorimetric"
SCALE_FLAGS = "bilinear+accurate_rnd+full_chroma_int"  # the default conversion is 1 level too dark
type Filter = tuple[str, str]  # an FFmpeg filter's name and options


def open_video(path: Path) -> FrameSource:
    """Open the video at `path`. If its size changes, later frames are scaled to the first's."""
    with open_stream(path) as (_, stream):
        pixel_aspect = stream.sample_aspect_ratio or 1
        interval = 1 / float(stream.guessed_rate or DEFAULT_FRAME_RATE)
    get_graph = cache(_build_graph)  # configuring a tone-mapping graph takes seconds

    @cache
    def count_frames(limit: int | None) -> int:
        """Count packets, since a header's count may be an estimate or describe the audio."""
        count = 0
        with open_stream(path) as (container, stream), suppress(av.FFmpegError):
            # An edit list marks the frames that were trimmed as discarded.
            packets = (p for p in container.demux(stream) if p.size and not p.is_discard)
            for _ in islice(packets, limit):
                count += 1
        return count

    def convert_frame(frame: av.VideoFrame, size: str, first: av.VideoFrame) -> object:
        if size == f"{frame.width}:{frame.height}" and _is_plain_yuv(frame):
            upright = (_apply_display_matrix(plane, first) for plane in get_planes(frame))
            planes = [np.ascontiguousarray(plane) for plane in upright]
            is_full_range = frame.color_range == ColorRange.JPEG or "j" in frame.format.name
            return YuvImage(planes, LUMA_WEIGHTS[frame.colorspace], is_full_range)
        try:
            graph = get_graph(_format_buffer_options(frame), *_choose_rgb_filters(frame, size))
            graph.push(frame)
            return _apply_display_matrix(merge_planes(graph.vpull()), first)
        except av.FFmpegError, NotImplementedError:
            message = f"{path} has an unsupported colour space. Export it as BT.709."
            raise ValueError(message) from None

    def read_frames(selection: slice) -> Iterator[Frame]:
        frames = _deinterlace_frames(decode_frames(path))
        first = next(frames)
        size = f"{round(first.width * pixel_aspect)}:{first.height}"
        timed_frames = enumerate(_assign_timestamps(chain([first], frames), interval))
        bounds = selection.start, selection.stop, selection.step
        for index, (frame, *timing) in islice(timed_frames, *bounds):
            pixels = convert_frame(frame, size, first)
            yield Frame(f"frame {index} of {path}", pixels, *timing)

    return FrameSource(str(path), read_frames, count_frames)


def _assign_timestamps(
    frames: Iterable[av.VideoFrame], interval: float
) -> Iterator[tuple[av.VideoFrame, float, float]]:
    """Yield (frame, time, duration) in seconds. Frames without a pts are `interval` apart."""
    time, pts = -interval, np.nan
    for frame in frames:
        time_base = float(frame.time_base or 0)
        previous_pts, pts = pts, pts + interval if frame.pts is None else frame.pts * time_base
        gap = pts - previous_pts if pts > previous_pts else interval  # concatenation resets the pts
        time += gap
        yield frame, time, max(frame.duration * time_base, min(gap, interval))


def _deinterlace_frames(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Replace each frame that is flagged as interlaced with one progressive frame."""
    runs = groupby(frames, lambda frame: frame.interlaced_frame and _format_buffer_options(frame))
    for buffer_options, run in runs:
        if not buffer_options:
            yield from run
            continue
        graph = _build_graph(buffer_options, ("bwdif", "mode=send_frame"))
        try:
            for frame in run:
                yield from _filter_frame(graph, frame)
        except ValueError:  # the file is truncated, but the buffered frame is valid
            yield from _filter_frame(graph, None)
            raise
        yield from _filter_frame(graph, None)


def _filter_frame(graph: Graph, frame: av.VideoFrame | None) -> Iterator[av.VideoFrame]:
    """Push `frame`, or None to flush, and yield the output that is ready."""
    graph.push(frame)
    with suppress(BlockingIOError, EOFError):
        while True:
            yield graph.vpull()


def _is_plain_yuv(frame: av.VideoFrame) -> bool:
    is_sdr = frame.colorspace in LUMA_WEIGHTS and frame.color_trc not in HDR_TRANSFERS
    is_even = frame.width % 2 == frame.height % 2 == 0
    return frame.format.name in ("yuv420p", "yuvj420p") and is_sdr and is_even


def _choose_rgb_filters(frame: av.VideoFrame, size: str) -> list[Filter]:
    if frame.color_trc in HDR_TRANSFERS:
        return [("scale", f"{size}:flags={SCALE_FLAGS}{TONE_MAPPING}"), ("format", "gbrp")]
    return [("scale", f"{size}:flags={SCALE_FLAGS}"), ("format", choose_planar_format(frame))]


def _format_buffer_options(frame: av.VideoFrame) -> str:
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}"
        f":time_base={frame.time_base or Fraction(1, DEFAULT_FRAME_RATE)}"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )


def _build_graph(buffer_options: str, *filters: Filter) -> Graph:
    graph = Graph()
    nodes = [graph.add(*node) for node in [("buffer", buffer_options), *filters]]
    graph.link_nodes(*nodes, graph.add("buffersink")).configure()
    return graph


def _apply_display_matrix(pixels: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """Mirror and rotate `pixels` as the side data of `frame` specifies."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix and np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0:
        pixels = pixels[::-1]
    return np.rot90(pixels, round(frame.rotation / 90))
