"""Test frames, and helpers to encode them as cameras and editors do."""

from fractions import Fraction

import av
import numpy as np
from scipy import ndimage

_noise = ndimage.gaussian_filter(
    np.random.default_rng(0).normal(size=(24, 48, 64, 3)), (0, 6, 6, 0)
)
UINT8_FRAMES = np.uint8(128 + 100 * _noise / np.abs(_noise).max())
FLOAT_FRAMES = UINT8_FRAMES / 255
CODEC_OPTIONS = {
    "libx264": {"crf": "4"},
    "libx265": {"crf": "4", "x265-params": "log-level=none"},
    "libvpx-vp9": {"crf": "4", "b": "4M"},
}


def write_video(
    path,
    frames=UINT8_FRAMES,
    codec="libx264",
    pixel_format="yuv420p",
    rotation=0,
    times=None,
    audio_seconds=0,
    tags=(),
    mirror=False,
    encoder_options=(),
    layout="rgb24",
    **options,
):
    with av.open(str(path), "w", options=options) as container:
        codec_options = CODEC_OPTIONS.get(codec, {"b": "4M"}) | dict(encoder_options)
        stream = container.add_stream(codec, 25, options=codec_options)
        height, width = frames.shape[1:3]
        for name, value in dict(tags, height=height, width=width, pix_fmt=pixel_format).items():
            setattr(stream.codec_context, name, value)
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        audio = container.add_stream("aac", 8000, layout="mono") if audio_seconds else None
        for time, array in zip(times or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), layout)
            if "colorspace" in tags:
                frame = frame.reformat(
                    format=pixel_format, dst_colorspace="itu709", dst_color_range="JPEG"
                )
            frame.pts, frame.time_base = time, Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio_seconds:
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, 8000 * audio_seconds), np.float32), "fltp", "mono"
            )
            silence.sample_rate, silence.pts = 8000, 0
            container.mux(audio.encode(silence) + audio.encode())
    return path


def assert_frames_close(frames, expected=FLOAT_FRAMES, tolerance=0.01):
    assert frames.dtype == np.float32 and frames.shape == expected.shape
    assert np.abs(frames - expected).mean() < tolerance


def read_timestamps(path):
    """The presentation time of each frame of `path`, then its duration, in seconds."""
    with av.open(str(path)) as container:
        times = [frame.time for frame in container.decode(video=0)]
        return [*times, container.duration / av.time_base]
