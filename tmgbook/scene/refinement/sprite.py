"""A sprite, which is one layer's parameters: its term of the mixture, and its M-step."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmgbook.imaging.alignment import build_affine_matrices
from tmgbook.imaging.boxes import Shape, find_bounding_box, pad_box, union_boxes
from tmgbook.imaging.filters import (
    EPSILON,
    blur_image,
    compute_squared_norm,
    estimate_variance,
    premultiply_alpha,
    unpremultiply_alpha,
)
from tmgbook.imaging.warp import accumulate_warped, build_box_matrix, compute_footprint, warp_image
from tmgbook.scene.config import CONFIG
from tmgbook.scene.densities import compute_student_t_pdf, normalize_histogram
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.inference import Component, InstanceMask


@dataclass(frozen=True, eq=False)
class Sprite:
    """A mixture of a rigid term and a non-rigid one.

    With probability ρ a pixel follows the template, as in the paper. Otherwise it lies near the
    layer's instance mask in that frame, and its colour comes from the layer's histogram.
    """

    label: int  # from the stage that found it
    parent: int | None  # as in `Trajectory`
    masks: np.ndarray  # π, (V, h, w)
    appearances: np.ndarray  # f, (V, h, w, C)
    origin: np.ndarray  # the point of the template that the poses position
    poses: np.ndarray  # (T, 6)
    views: np.ndarray  # (T,)
    instances: dict[int, InstanceMask]  # for the frames that the layer is in
    histogram: np.ndarray  # h, (bins,)
    rigidity: float  # ρ
    sigma_bounds: tuple[float, float]  # the minimum and maximum of σ_f

    @cached_property
    def matrices(self) -> np.ndarray:
        return build_affine_matrices(self.origin, self.poses)

    @cached_property
    def areas(self) -> np.ndarray:
        """(T,): its visible area in each frame."""
        areas = np.zeros(len(self.poses))
        areas[list(self.instances)] = [x.responsibility.sum() for x in self.instances.values()]
        return areas

    @cached_property
    def inlier_counts(self) -> np.ndarray:
        """(T,): how much of that area its template matches."""
        counts = np.zeros(len(self.poses))
        counts[list(self.instances)] = [x.inlier_weight.sum() for x in self.instances.values()]
        return counts

    @property
    def inlier_fraction(self) -> float:
        """Of its visible area over all frames. It is the next estimate of ρ."""
        return float(self.inlier_counts.sum() / (self.areas.sum() + EPSILON))

    @cached_property
    def reliability(self) -> np.ndarray:
        """(T,): near 1 where the template matches as many pixels as usual, and else near 0."""
        counts = self.inlier_counts
        upper_quartile = np.percentile(counts[list(self.instances)], 75)
        return np.minimum(counts / (upper_quartile + EPSILON), 1) ** 8 + EPSILON

    @cached_property
    def premultiplied(self) -> list[np.ndarray]:
        """f π and π of each view, so that a warp mixes in no colour from outside the mask."""
        return [*map(premultiply_alpha, self.appearances, self.masks, strict=True)]

    @property
    def is_rigid(self) -> bool:
        return self.rigidity >= CONFIG.min_rigidity

    @property
    def shape(self) -> Shape:
        return self.masks.shape[1:]

    @property
    def gain(self) -> float:
        """The nats that the bound would lose if its pixels were background."""
        return sum(instance.gain for instance in self.instances.values())

    def compute_component(self, frames: FrameSequence, time: int) -> Component | None:
        """c = ρ Tπ + (1 - ρ) n, and c p(x) = ρ Tπ t(x - Tf) + (1 - ρ) n h(x)."""
        if time not in self.instances:
            return None
        instance, matrix = self.instances[time], self.matrices[time]
        radius = 2 + CONFIG.outline_radius * self.areas[time] ** 0.5
        box = union_boxes(compute_footprint(matrix, self.shape, frames.shape), instance.box)
        box = pad_box(box, round(2 * radius), frames.shape)
        owned = instance.get_responsibility(box)

        sums = warp_image(self.premultiplied[self.views[time]], matrix, box)
        (appearance, mask), (min_sigma, max_sigma) = unpremultiply_alpha(sums), self.sigma_bounds
        squared = compute_squared_norm(frames.pixels[time][box] - appearance) + min_sigma**2
        variance = min(estimate_variance(squared, owned * mask), max_sigma**2)
        rigid = self.rigidity * mask
        by_template = rigid * compute_student_t_pdf(squared, variance, frames.channels)

        proximity = blur_image(owned, radius)
        scale = (
            (1 - self.rigidity) * CONFIG.non_rigid_cover / (proximity.max() + CONFIG.min_cover**2)
        )
        non_rigid = scale * proximity
        density = by_template + non_rigid * self.histogram.take(frames.bin_indices[time][box])
        return Component(box, rigid + non_rigid, density, by_template / (density + EPSILON**2))


def update_template(frames: FrameSequence, sprite: Sprite, visible: np.ndarray) -> Sprite:
    """Updates (8) and (9), the histogram and ρ. `visible` is z, (T, H, W)."""
    margin = 2 + max(sprite.shape) // 4  # so that the mask can grow
    shape, origin = tuple(np.add(sprite.shape, 2 * margin)), sprite.origin + margin
    inverses = np.linalg.inv(build_affine_matrices(origin, sprite.poses))
    colour_sums = np.zeros((len(sprite.masks), *shape, frames.channels + 1), np.float32)
    owned, observed = np.zeros((2, len(sprite.masks), *shape), np.float32)
    counts = np.zeros(frames.bin_count)
    for time, instance in sprite.instances.items():
        view, matrix = sprite.views[time], inverses[time] @ build_box_matrix(instance.box)
        sums = premultiply_alpha(frames.pixels[time][instance.box], instance.appearance_weights)
        accumulate_warped(colour_sums[view], sums, matrix)
        accumulate_warped(owned[view], instance.responsibility, matrix)
        accumulate_warped(observed[view], visible[time], inverses[time])
        counts += frames.count_colours(time, instance.box, instance.responsibility)
    masks = (owned / np.maximum(observed, 0.5)).clip(0, 1)  # (8)
    appearances = np.array([unpremultiply_alpha(sums)[0] for sums in colour_sums])  # (9)
    rows, columns = find_bounding_box(masks.max(axis=0) >= masks.max() / 20, 3)
    return replace(
        sprite,
        masks=masks[:, rows, columns].copy(),
        appearances=appearances[:, rows, columns].copy(),
        origin=origin - (rows.start, columns.start),
        histogram=normalize_histogram(counts, frames.channels),
        rigidity=min(sprite.inlier_fraction, 1 - CONFIG.min_outlier_fraction),
    )
