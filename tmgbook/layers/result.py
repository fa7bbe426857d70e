"""The results of a fit, in the form that the paper's algorithm and the default share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tmgbook.imaging.warp import build_pose_matrices
from tmgbook.layers.compose import predict_labels
from tmgbook.layers.densities import compute_density, compute_outlier_density
from tmgbook.layers.greedy import fit_greedy
from tmgbook.layers.model import Layer
from tmgbook.layers.settings import Settings


@dataclass(frozen=True, eq=False)
class Shot:
    """The scenery of the frames between two cuts."""

    background: np.ndarray  # b, as an image
    seen: np.ndarray  # whether any frame shows each of its pixels
    screen: np.ndarray  # an image of the bars and captions, and NaN elsewhere


@dataclass(frozen=True, eq=False)
class FitResult:
    """The attributes of a fitted `GLOMO`, with normalised intensities."""

    shots: list[Shot]  # with images of (height, width, C)
    shot_indices: np.ndarray
    sigma: float
    cameras: np.ndarray
    layers: list[Layer]
    labels: np.ndarray
    exposures: np.ndarray
    excluded: Sequence[int] = ()
    layer_gains: Sequence[float] = ()  # the nats that each layer adds to the bound
    bounds: Sequence[float] = ()
    explained: float = np.nan


def fit_paper(planes: np.ndarray, settings: Settings) -> FitResult:
    """Run the algorithm of Titsias and Williams on `planes` (C, T, H, W) with `settings`."""
    background, layers = fit_greedy(planes, settings)
    outlier = compute_outlier_density(planes, settings.outliers)
    p_b = compute_density(planes, background.expected, background.sigma, settings.alpha, outlier)
    screen = np.full((*planes.shape[2:], len(planes)), np.nan, np.float32)
    return FitResult(
        [Shot(np.moveaxis(background.colours, 0, -1), background.seen, screen)],
        np.zeros(planes.shape[1], int),
        background.sigma,
        build_pose_matrices(np.zeros(2), background.poses),
        layers,
        predict_labels(layers, planes, p_b, settings.alpha, settings.outliers),
        exposures=np.ones(planes.shape[1]),
    )
