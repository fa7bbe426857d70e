"""The model of a frame, and the E-step.

Number the layers l from front to back. The cover c_l is the prior probability that layer l is at a
pixel, and p_l is the density of its colour x there. The pixel shows an object, or the background,
with the joint densities

    p_f(x) = Σ_l Π_{k<l} (1 - c_k) c_l p_l(x),        p_0(x) = Π_k (1 - c_k) p_b(x).

With q_i the probability that pixel i shows an object, the variational bound of a frame is

    Σ_i [q_i (log p_f + κ m_i) + (1 - q_i) log p_0 + entropy(q_i)] - κ β Σ_ij w_ij P(i, j differ).

m is the log odds from the optical flow. The last sum is a contrast-sensitive Potts prior over pairs
of neighbours: w_ij is near 1 if their colours are alike, and near 0 across an edge. With κ = 0, the
best q makes the bound equal to the log-likelihood, Σ_i log(p_f + p_0).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from tmgbook.imaging.boxes import Box, copy_to_box, find_bounding_box, offset_box, union_boxes
from tmgbook.imaging.filters import EPSILON, compute_squared_norm
from tmgbook.scene.config import CONFIG
from tmgbook.scene.features import FrameSequence


@dataclass(frozen=True, eq=False)
class Component:
    """One layer's term of the mixture in one frame, before occlusion. It is 0 outside `box`."""

    box: Box
    cover: np.ndarray  # c
    density: np.ndarray  # c p(x)
    inlier_fraction: np.ndarray | float  # of `density`, that comes from the template


class HasComponents(Protocol):
    def compute_component(self, frames: FrameSequence, time: int) -> Component | None: ...


@dataclass(frozen=True, eq=False)
class InstanceMask:
    """The posterior of one layer in one frame. It is 0 outside `box`."""

    box: Box
    responsibility: np.ndarray  # that the layer is visible at each pixel: the paper's z s
    inlier_weight: np.ndarray  # that it is visible and matches its template: the paper's z s r
    gain: float  # the nats that the bound would lose if those pixels were background

    @property
    def appearance_weights(self) -> np.ndarray:
        """The weights of (9). An outlier counts a little, or it could never be learned."""
        return self.inlier_weight + self.responsibility / 10

    def get_responsibility(self, box: Box) -> np.ndarray:
        return copy_to_box(self.responsibility, self.box, box)

    def trim(self) -> InstanceMask:
        """The same mask, in the bounding box of its pixels."""
        inner = find_bounding_box(self.responsibility > CONFIG.min_cover, 1)
        maps = self.responsibility[inner].copy(), self.inlier_weight[inner].copy()
        return InstanceMask(offset_box(inner, self.box), *maps, self.gain)


@dataclass(frozen=True, eq=False)
class Posterior:
    foreground: np.ndarray  # q, (T, H, W)
    instances: list[dict[int, InstanceMask]]  # for each layer, in each frame that it is in
    bound: float


def run_e_step(
    frames: FrameSequence,
    background_density: np.ndarray,
    motion_odds: np.ndarray,
    layers: Sequence[HasComponents],
    context_weight: float,
) -> Posterior:
    """Infer which pixels show each of the `layers`, listed front to back, and which the background.

    Args:
        background_density, motion_odds: p_b and m, (T, H, W).
        context_weight: κ. With 0, pixels are independent, as in the paper.
    """
    foreground, invalid = np.zeros_like(background_density), np.nonzero(frames.valid == 0)

    def infer_frame(time: int) -> tuple[float, dict[int, InstanceMask]]:
        candidates = enumerate(layer.compute_component(frames, time) for layer in layers)
        components = {index: component for index, component in candidates if component}
        uncovered = np.ones_like(foreground[time])  # Π (1 - c) over the layers so far
        p_f, terms = np.full_like(uncovered, EPSILON**2), {}
        for index, component in components.items():
            terms[index] = uncovered[component.box] * component.density
            p_f[component.box] += terms[index]
            uncovered[component.box] *= 1 - component.cover
        log_p0 = np.log(uncovered * background_density[time] + EPSILON**2)
        odds = np.log(p_f) - log_p0 + context_weight * motion_odds[time]
        # Under a bar or a caption there is no evidence, so the neighbours decide.
        odds[invalid] = np.where(uncovered[invalid] < 1, -0.5, odds[invalid])

        boxes = {index: component.box for index, component in components.items()}
        support = union_boxes(*boxes.values()) if boxes else np.s_[:1, :1]  # q is 0 elsewhere
        gains, potts_weight = np.zeros_like(odds), context_weight * CONFIG.potts_weight
        foreground[time][support], gains[support] = run_mean_field(
            odds[support], frames.pixels[time][support], frames.contrasts[time], potts_weight
        )
        instances = {}
        for index, fraction in normalize_terms(terms, boxes, frames.shape).items():
            box = boxes[index]
            responsibility, gain = fraction * foreground[time][box], np.vdot(fraction, gains[box])
            inlier_weight = responsibility * components[index].inlier_fraction
            instances[index] = InstanceMask(box, responsibility, inlier_weight, float(gain)).trim()
        return float(np.vdot(frames.valid, log_p0)) + float(gains.sum()), instances

    bounds, by_frame = zip(*map(infer_frame, range(len(frames))), strict=True)
    by_layer = [
        {time: instances[index] for time, instances in enumerate(by_frame) if index in instances}
        for index in range(len(layers))
    ]
    return Posterior(foreground, by_layer, sum(bounds))


def normalize_terms(
    terms: dict[int, np.ndarray], boxes: dict[int, Box], shape: tuple[int, ...]
) -> dict[int, np.ndarray]:
    """Each layer's fraction of the sum of `terms`, which fill `boxes` in a frame of `shape`.

    Two mean-field sweeps favour the layer that owns the neighbouring pixels.
    """

    def normalize(terms: dict[int, np.ndarray]) -> dict[int, np.ndarray]:
        total = np.full(shape, EPSILON**2, np.float32)
        for index, box in boxes.items():
            total[box] += terms[index]
        return {index: terms[index] / total[box] for index, box in boxes.items()}

    fractions = normalize(terms)
    for _ in range(2 if len(boxes) > 1 else 0):
        votes = {index: cv2.blur(fractions[index], (5, 5)) for index in boxes}
        fractions = normalize({k: terms[k] * np.exp(CONFIG.label_weight * votes[k]) for k in boxes})
    return fractions


def run_mean_field(
    odds: np.ndarray, frame: np.ndarray, contrast: float, potts_weight: float
) -> tuple[np.ndarray, np.ndarray]:
    """q from log `odds` (H, W), by four parallel sweeps under the Potts prior.

    A pixel's neighbours lie 1, 2 and 4 pixels away in its row and its column. `contrast` is the
    `frame`'s mean squared difference of neighbours, and `potts_weight` is κ β.

    Returns q, and each pixel's term of the bound less its value as background.
    """
    width = odds.shape[1]
    # In the flattened image each neighbour is at a fixed offset, so a slice reaches it.
    pixels = frame.reshape(1, odds.size, -1) / np.float32(CONFIG.edge_scale * contrast) ** 0.5
    edges = []
    for distance in 1, 2, 4:
        for offset, is_horizontal in (distance, True), (distance * width, False):
            if offset < (width if is_horizontal else odds.size):
                squared = compute_squared_norm(pixels[:, offset:] - pixels[:, :-offset])
                weights = np.exp(-np.minimum(squared, 20))  # w
                for column in range(width - distance, width) if is_horizontal else ():
                    weights[:, column::width] = 0  # these pairs span two rows
                edges.append((offset, weights))

    def sum_neighbours(values: np.ndarray) -> np.ndarray:
        """κ β Σ_j w_ij values_j."""
        row, total = values.reshape(1, -1), np.zeros((1, values.size), np.float32)
        for offset, weights in edges:
            cv2.accumulateProduct(weights, row[:, offset:], total[:, :-offset])
            cv2.accumulateProduct(weights, row[:, :-offset], total[:, offset:])
        return potts_weight * total.reshape(values.shape)

    spins = np.tanh(odds / 2)  # 2 q - 1
    for _ in range(4):
        spins = np.tanh((odds + sum_neighbours(spins)) / 2)
    q, complement = (1 + spins) / 2, (1 - spins) / 2
    entropy = -q * np.log(q + EPSILON) - complement * np.log(complement + EPSILON)
    return q, q * (odds - sum_neighbours(complement)) + entropy
