"""A track: one object's template and motion, as a sweep through the frames updates them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmgbook.imaging.alignment import build_affine_matrices
from tmgbook.imaging.boxes import Box, find_bounding_box, get_full_box, pad_box
from tmgbook.imaging.filters import (
    EPSILON,
    compute_squared_norm,
    premultiply_alpha,
    unpremultiply_alpha,
)
from tmgbook.imaging.warp import compute_footprint, warp_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_student_t_pdf, normalize_histogram
from tmgbook.scene.features import FrameSequence


@dataclass(frozen=True, eq=False)
class Template:
    """The running sums of (8) and (9), and of a colour histogram."""

    sums: np.ndarray  # (h, w, C + 1): of z s x, and last of z s
    counts: np.ndarray  # (h, w): of z
    origin: np.ndarray  # the point that a pose positions
    colour_counts: np.ndarray  # (bins,)
    variance: float  # v of the residuals

    @cached_property
    def mask(self) -> np.ndarray:
        """π, by (8)."""
        return self.sums[..., -1] / (self.counts + 0.5)

    @cached_property
    def appearance(self) -> np.ndarray:
        """f, by (9)."""
        return unpremultiply_alpha(self.sums)[0]

    @cached_property
    def histogram(self) -> np.ndarray:
        return normalize_histogram(self.colour_counts, self.sums.shape[2] - 1)

    @cached_property
    def area(self) -> float:
        return float(self.mask.sum()) + EPSILON

    @property
    def support_sigma(self) -> float:
        """The σ of the blur that extends the mask to the pixels that the object may own."""
        return 1 + CONFIG.support_radius * self.area**0.5

    def compute_density(self, squared: np.ndarray, bin_indices: np.ndarray) -> np.ndarray:
        """p(x): an even mixture of the template, with `squared` residuals, and the histogram."""
        by_template = compute_student_t_pdf(squared, self.variance, self.sums.shape[2] - 1)
        return (by_template + self.histogram.take(bin_indices)) / 2

    def resembles(self, other: Template) -> bool:
        """Whether `other` has about the same area and, by Bhattacharyya's measure, colours."""
        first, second = (x.colour_counts / x.colour_counts.sum() for x in (self, other))
        return 1 / 2 < self.area / other.area < 2 and np.sqrt(first * second).sum() > 0.8

    def crop(self) -> Template:
        """The same template, on a canvas that fits its mask and support."""
        margin = round(2 * self.support_sigma)
        padded = pad_box(find_bounding_box(self.mask >= self.mask.max() / 4), margin)
        sums, counts = (warp_image(x, np.eye(3), padded, True) for x in (self.sums, self.counts))
        origin = self.origin - (padded[0].start, padded[1].start)
        return replace(self, sums=sums, counts=counts, origin=origin)


@dataclass(frozen=True, eq=False)
class Rendering:
    """A template at a pose in one frame. The maps fill `box`."""

    box: Box
    mask: np.ndarray  # T π
    squared: np.ndarray  # |x - T f|²
    density: np.ndarray  # T π p(x)
    is_detected: bool = True

    @cached_property
    def bottom(self) -> int:
        """The row of the mask's base. Of two objects on the ground, the nearer reaches lower."""
        cumulative = self.mask.sum(axis=1).cumsum()
        return self.box[0].start + int(
            np.searchsorted(cumulative, cumulative[-1] * (1 - CONFIG.min_outlier_fraction))
        )


@dataclass(frozen=True, eq=False)
class Track:
    label: int
    template: Template
    pose: np.ndarray  # (6,), as in `imaging.alignment`
    velocity: np.ndarray  # (2,), in pixels a frame
    hit_count: int = 1  # frames in which it was detected
    miss_count: int = 0  # frames since it was last detected

    @cached_property
    def matrix(self) -> np.ndarray:
        return build_affine_matrices(self.template.origin, self.pose)

    def predict(self) -> Track:
        """The track one frame later, at constant velocity."""
        return replace(self, pose=self.pose + np.r_[self.velocity, np.zeros(4)])

    def render(self, frames: FrameSequence, time: int) -> Rendering | None:
        """The template in frame `time`, or None if it lies outside."""
        template = self.template
        box = compute_footprint(self.matrix, template.mask.shape, frames.shape)
        if not frames.valid[box].size:
            return None
        appearance = unpremultiply_alpha(warp_image(template.sums, self.matrix, box))[0]
        mask = warp_image(template.mask, self.matrix, box)
        squared = compute_squared_norm(frames.pixels[time][box] - appearance)
        density = mask * template.compute_density(squared, frames.bin_indices[time][box])
        return Rendering(box, mask, squared, density)


def create_track(label: int, frames: FrameSequence, time: int, region: np.ndarray) -> Track:
    """A track at rest, whose template is the boolean `region` (H, W) of frame `time`."""
    weights, centroid = region.astype(np.float32), np.argwhere(region).mean(axis=0).round()
    colour_counts = frames.count_colours(time, get_full_box(frames.shape), weights)
    sums = premultiply_alpha(frames.pixels[time], weights)
    variance = (10 * CONFIG.noise_sigma) ** 2
    template = Template(2 * sums, 2 * frames.valid, centroid, colour_counts, variance)
    return Track(label, template.crop(), np.r_[centroid, np.zeros(4)], np.zeros(2))
