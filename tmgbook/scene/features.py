"""What is computed from the frames alone: opponent colours, histogram bins and optical flow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import cv2
import numpy as np

from tmgbook.imaging.boxes import Box, Shape
from tmgbook.imaging.filters import compute_gradients, compute_squared_norm
from tmgbook.imaging.flow import compute_optical_flow
from tmgbook.imaging.intensity import convert_to_opponent
from tmgbook.imaging.warp import get_pixel_grid, remap_image, resize_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_bin_indices

type FramePair = tuple[int, int]  # the indices of a frame and of a neighbouring frame


@dataclass(frozen=True, eq=False)
class FrameSequence:
    """The frames at one size, in the model's colour space."""

    pixels: np.ndarray  # x, (T, H, W, C); the first channel is brightness
    valid: np.ndarray  # (H, W): 1 where the frames show the scene, 0 under a bar or a caption

    @classmethod
    def from_frames(cls, frames: np.ndarray, valid: np.ndarray) -> Self:
        """From grey or RGB `frames` (T, H, W, C) with a range of about 1."""
        if frames.shape[3] == 3:
            frames = convert_to_opponent(frames)
            chroma = np.abs(frames[:, ::3, ::3, 1:]).max(axis=3)
            # The frames may be grey and saved as RGB, or the camera may switch to infrared.
            medians = np.median(chroma, axis=(1, 2))
            loses_colour = medians.max() > 4 * max(medians.min(), CONFIG.noise_sigma)
            if loses_colour or chroma.max() < 4 * CONFIG.noise_sigma:
                frames = frames[..., :1] / np.float32(3**0.5)
        return cls(frames, valid)

    def __len__(self) -> int:
        return len(self.pixels)

    @property
    def shape(self) -> Shape:
        return self.pixels.shape[1:3]

    @property
    def channels(self) -> int:
        return self.pixels.shape[3]

    @cached_property
    def bin_indices(self) -> np.ndarray:
        """(T, H, W): each pixel's bin in a colour histogram."""
        return compute_bin_indices(self.pixels)

    @cached_property
    def bin_count(self) -> int:
        return int(self.bin_indices.max()) + 1

    @cached_property
    def contrasts(self) -> list[float]:
        """For each frame, the mean squared difference between neighbouring pixels."""
        floor = CONFIG.noise_sigma**2 / 2
        return [float(compute_squared_norm(x[1:] - x[:-1]).mean()) + floor for x in self.pixels]

    def count_colours(self, time: int, box: Box, weights: np.ndarray) -> np.ndarray:
        """The colour histogram of the pixels in `box` of frame `time`, with `weights`."""
        return np.bincount(self.bin_indices[time][box].ravel(), weights.ravel(), self.bin_count)

    def resize(self, shape: Shape) -> FrameSequence:
        pixels = np.array([resize_image(frame, shape) for frame in self.pixels])
        return FrameSequence(pixels, np.floor(resize_image(self.valid, shape) + 1e-3))

    def divide_gains(self, gains: np.ndarray) -> FrameSequence:
        if (gains == 1).all():
            return self
        pixels = self.pixels / gains[:, None, None, None].astype(np.float32)
        return FrameSequence(pixels, self.valid)


@dataclass(frozen=True, eq=False)
class Flow:
    """The optical flow from each frame to the next and to the previous one."""

    vectors: dict[FramePair, np.ndarray]  # u, (H, W, 2), as (x, y)
    confidence: dict[FramePair, np.ndarray]  # (H, W): near 1 where u finds the same point
    structure_tensors: list[list[np.ndarray]]  # for each frame: xx, xy and yy


def compute_flow(
    frames: FrameSequence, small: FrameSequence, large_shifts: bool, is_fine: bool = False
) -> Flow:
    """The flow of `small`. It is measured on `frames` at twice that size, to be more exact.

    Each search starts from the last pair's flow, so it keeps up with fast motion. With
    `large_shifts`, it starts from the shift that phase correlation finds. A flow that
    `is_fine` takes twice as long, and resolves hands and feet.
    """
    brightness, double_shape = frames.pixels[..., 0], tuple(2 * side for side in small.shape)
    low, gain = brightness.min(), 255 / (float(np.ptp(brightness)) or 1)
    greys = [
        cv2.convertScaleAbs(resize_image(x - low, double_shape), alpha=gain) for x in brightness
    ]
    vectors = {}
    for times in range(len(frames)), range(len(frames))[::-1]:
        initial = None
        for pair in pairwise(times):
            first, second = greys[pair[0]], greys[pair[1]]
            if large_shifts:
                shift, _ = cv2.phaseCorrelate(first.astype(np.float32), second.astype(np.float32))
                initial = np.full((*first.shape, 2), shift, np.float32)
            initial = compute_optical_flow(
                first, second, initial=initial, stride=4 if is_fine else 6
            )
            vectors[pair] = resize_image(initial, small.shape) / 2
            # Without texture nothing corrects a wrong start, so only the coarse flow is kept.
            initial = resize_image(cv2.medianBlur(resize_image(initial, (16, 16)), 5), first.shape)

    def compute_confidence(pair: FramePair) -> np.ndarray:
        time, other = pair
        targets = get_pixel_grid(small.shape) + vectors[pair]
        round_trip = vectors[pair] + remap_image(vectors[other, time], targets)
        change = small.pixels[time] - remap_image(small.pixels[other], targets)
        cost = compute_squared_norm(round_trip)
        cost += compute_squared_norm(change) / CONFIG.flow_colour_sigma**2
        return np.exp(-cost) * remap_image(small.valid, targets)

    confidence = {pair: compute_confidence(pair) for pair in vectors}
    return Flow(vectors, confidence, [*map(_compute_structure_tensor, small.pixels)])


def _compute_structure_tensor(frame: np.ndarray) -> list[np.ndarray]:
    by_y, by_x = compute_gradients(frame)
    channel_sum = np.ones((1, frame.shape[2]))
    products = by_x * by_x, by_x * by_y, by_y * by_y
    return [cv2.blur(cv2.transform(product, channel_sum), (5, 5)) for product in products]


def scan_bidirectionally(
    count: int, initial: np.ndarray, step: Callable, combine: np.ufunc = np.add
) -> np.ndarray:
    """For each of `count` frames, `combine` of a recursion from earlier frames and one from later.

    `step(state, time, other)` carries the state from frame `other` to its neighbour `time`. Both
    recursions start from `initial`, which is 0.
    """
    results = np.zeros((count, *initial.shape), np.float32)
    for direction in 1, -1:
        state = initial
        for time in range(count)[::direction][1:]:
            state = step(state, time, time - direction)
            combine(results[time], state, out=results[time])
    return results
