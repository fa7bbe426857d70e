"""EM for one layer, with the background and the other layers fixed: equations (6) to (9)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import entr, softmax

from tmgbook.layers import densities
from tmgbook.layers.densities import EPSILON
from tmgbook.layers.model import Evidence, Layer
from tmgbook.layers.search import Template, pose_scores


def pose_posterior(scores: np.ndarray) -> np.ndarray:
    """Return Q(j) of (7) in one frame: the softmax of `scores`, which come from `pose_scores`."""
    return softmax(scores)


def objective(
    evidence: Evidence, layer: Layer, candidates: Sequence[np.ndarray] | None = None
) -> float:
    """Return F of (7), which EM maximises, for `layer` on `evidence`.

    F = Σ_n Σ_j Q(j) {Σ_i z log[π p_f + (1 - π) p_b] - log Q(j)}. `candidates` lists each frame's
    poses j, (J, 3). If it is None, each frame has only the layer's own pose, as after tracking.
    """
    template = Template.of(layer, least=0)
    # `pose_scores` omits z log p_b, which does not depend on the pose.
    total = np.sum(evidence.weights * np.log(evidence.behind_density), dtype=float)
    for time, poses in enumerate(layer.poses[:, None] if candidates is None else candidates):
        scores = pose_scores(evidence, time, template, poses).astype(float)
        posterior = pose_posterior(scores)
        total += posterior @ scores + entr(posterior).sum()
    return float(total)


@dataclass(frozen=True)
class Sums:
    """The sufficient statistics of (8) and (9): sums over frames and poses, for each layer pixel.

    `seen` is Σ Q z, `owned` is Σ Q z s, `matched` is Σ Q z s r and `colours` is Σ Q z s r x.
    `squares` is Σ Q z s r ‖x - f‖², summed over pixels too.
    """

    seen: np.ndarray
    owned: np.ndarray
    matched: np.ndarray
    colours: np.ndarray
    squares: float

    def __add__(self, other: Sums) -> Sums:
        return Sums(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def e_step(lifted: Evidence, layer: Layer) -> Sums:
    """Compute s, and r of (6), for `layer`, and return the sufficient statistics.

    `lifted` holds frames warped into layer coordinates, with the weights Q z.
    """
    pixels, alpha, u = lifted.pixels, lifted.alpha, lifted.u
    squared_error = densities.compute_squared_error(pixels, layer.colours)
    p_f = densities.convert_error_to_density(squared_error, layer.sigma, alpha, len(pixels), u)
    mask_weights = layer.masks * p_f
    mask_weights /= mask_weights + (1 - layer.masks) * lifted.behind_density  # s
    mask_weights *= lifted.weights  # Q z s
    colour_weights = mask_weights * densities.inlier_share(p_f, alpha, u)  # Q z s r
    ones = np.ones((1, len(mask_weights)), np.float32)

    def sum_frames(values: np.ndarray) -> np.ndarray:
        sums = ones @ values.reshape(*values.shape[:-2], -1)  # faster than np.sum
        return sums.reshape(*sums.shape[:-1], *layer.shape)

    return Sums(
        seen=sum_frames(lifted.weights),
        owned=sum_frames(mask_weights),
        matched=sum_frames(colour_weights),
        colours=sum_frames(colour_weights * pixels),
        squares=float(np.vdot(colour_weights, squared_error)),
    )


def m_step(layer: Layer, sums: Sums, least_sigma: float) -> Layer:
    """Update π, f and σ_f of `layer` from `sums`, by (8) and (9), with σ_f ≥ `least_sigma`.

    A pixel with zero weight keeps its colour and gets π = 0.
    """
    variance = sums.squares / (len(sums.colours) * float(sums.matched.sum()) + EPSILON)
    return replace(
        layer,
        masks=np.minimum(sums.owned / (sums.seen + EPSILON), 1),  # (8)
        colours=(sums.colours + EPSILON * layer.colours) / (sums.matched + EPSILON),  # (9)
        sigma=max(variance**0.5, least_sigma),
    )
