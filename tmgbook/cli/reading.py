"""Load a command's input at a working size that is fast to fit."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from tmgbook.imaging.boxes import Shape
from tmgbook.media.clip import Clip, read_clip, read_full_frames
from tmgbook.media.source import FrameSource

type SizePolicy = Callable[[int, int], float]  # from (longer side, shorter side) to `max_side`


def read_input(
    source: FrameSource, options: Namespace, step: int, policy: SizePolicy, **keywords: Any
) -> Clip:
    """Read `source` with `options`, and `read_clip`'s `keywords`. `policy` gives `max_side`."""
    arguments = options.start, options.stop, step, options.crop
    read_resized = partial(read_clip, source, *arguments, grey=options.grey, **keywords)

    def choose_max_side(shape: Shape) -> int:
        return options.max_side or int(policy(max(shape[:2]), min(shape[:2])))

    first = next(read_full_frames(source, slice(options.start, options.stop), options.crop), None)
    clip = read_resized(max_side=choose_max_side(first.pixels.shape) if first else None)
    shape = clip.frames.shape[1:3]
    if len(set(clip.sizes)) > 1 and choose_max_side(shape) < max(shape):  # the first was atypical
        clip = read_resized(max_side=choose_max_side(shape))
    print(_describe_clip(clip), flush=True)
    return clip


def _describe_clip(clip: Clip) -> str:
    count, height, width, *channels = clip.frames.shape
    sizes = [f"{rows} x {columns}" for rows, columns in sorted(set(clip.sizes), key=prod)]
    directories = {name.rpartition("/")[0] for name in clip.source.file_names[clip.selection]}

    message = f"Read {count} {'colour' if channels else 'grey'} frames of {sizes[0]}"
    if len(sizes) > 1:
        message += f" to {sizes[-1]}"
    if directories - {""}:
        message += f", from {len(directories)} director{'ies' if len(directories) > 1 else 'y'}"
    if clip.selection.step > 1:
        message += f", one in {clip.selection.step} (--step)"
    message += f". Working at {height} x {width} (--max-side {max(height, width)})."
    if len(sizes) > 1:
        message += (
            f" There were {len(sizes)} sizes, so each image was scaled to fit that one at its own "
            "aspect ratio, then centred and padded with its edge pixels."
        )
    return message
