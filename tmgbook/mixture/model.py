"""The TMG's parameters, its data, and the statistics that pass from the E-step to the M-step.

Sizes: T images of N values, latent images of M values, C clusters, L transformations, K factors.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tmgbook.checks import validate_images
from tmgbook.mixture.operator import Operator, get_operator
from tmgbook.transforms import Transforms

PRUNING_MARGIN = 40.0  # nats below the best pair (c, l); such a posterior is below float64's eps
BATCH_SIZE = 12_000_000  # images x (N + C L) that an E-step holds at a time
MAX_POSTERIOR = 100_000_000  # T C L, when the whole posterior is stored
MAX_SCALE_RATIO = 4  # of new images' standard deviation, or change of mean, to the training's

type Scale = tuple[float, float]  # the mean and standard deviation of all values


@dataclass(frozen=True)
class Parameters:
    """The parameters that EM learns, for flattened images.

    Args:
        weights: π of (10), (C,).
        means: μ of (11), (C, M).
        variances: the diagonals of Φ of (12), (C, M).
        loadings: Λ, (C, M, K). The paper's model has K = 0.
        noise_variance: the diagonal of Ψ of (13), (N,).
        transform_prior: p of (14), (L,).
        after_warp: whether Φ's noise is added after Γ. In the paper it is added before.
        switches: a chain's P(c' | c), (C, C). The paper has no chain.
        steps: a chain's weight for each pose difference.
        fixed_pattern: o, (N,), which is added to each image after Γ. EM does not update it.
        has_gain: whether the last column of Λ is the factor for an image's brightness.
    """

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    loadings: np.ndarray
    noise_variance: np.ndarray
    transform_prior: np.ndarray
    after_warp: bool = False
    switches: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    steps: np.ndarray = field(default_factory=lambda: np.zeros(0))
    fixed_pattern: np.ndarray | float = 0.0
    has_gain: bool = False

    @property
    def temporal(self) -> bool:
        """Whether `switches` and `steps` define a Markov chain, which replaces π and p."""
        return bool(self.switches.size)

    @property
    def log_prior(self) -> np.ndarray:
        """log π_c p_l, (C, L)."""
        with np.errstate(divide="ignore"):  # an empty cluster has log π = -inf
            return np.log(self.weights)[:, None] + np.log(self.transform_prior)


@dataclass(frozen=True)
class Statistics:
    """The expectations (18)-(20), weighted by the posterior and summed over images.

    Args:
        counts: the sum of P(c, l | x), (C, L).
        deviation: of E[z - μ], from (18), (C, M).
        squared_deviation: of E[(z - μ)²], (19), (C, M).
        squared_noise: of E[(x - Γz)²], (20), (N,).
        factors: of E[y], (C, K).
        squared_factors: of E[yy'], (C, K, K).
        deviation_by_factor: of E[ey'], (C, M, K).
        switches: a chain's expected count of each cluster transition.
        steps: a chain's expected count of each pose difference, divided by its exposure.
    """

    counts: np.ndarray
    deviation: np.ndarray
    squared_deviation: np.ndarray
    squared_noise: np.ndarray
    factors: np.ndarray
    squared_factors: np.ndarray
    deviation_by_factor: np.ndarray
    switches: np.ndarray | float = 0.0
    steps: np.ndarray | float = 0.0

    def __add__(self, other: Statistics) -> Statistics:
        return Statistics(*map(np.add, vars(self).values(), vars(other).values(), strict=True))


@dataclass(frozen=True)
class Prior:
    """An inverse-gamma prior on each variance in Φ, and the `floor` ε of Φ and Ψ.

    It is conjugate: (12) acts as if each cluster had `images` more images of variance `scale`.
    `copies` is the maximum number of pixels of an image that read one latent pixel, and `usual`
    is the typical variance of a pixel, from Φ and Ψ together.
    """

    floor: float
    scale: float = 1.0
    images: float = 0.0
    copies: float = 1.0
    usual: float = 0.0

    def log_density(self, variances: np.ndarray) -> float:
        """The log-density of `variances`, offset so that its maximum is 0."""
        ratios = self.scale / variances
        return float(-self.images * self.copies / 2 * np.sum(ratios - np.log(ratios) - 1))


@dataclass(frozen=True, eq=False)
class Data:
    """The flattened images x in `pixels`, (T, N), and their matrices Γ in `operator.gammas`.

    The E-step computes in the dtype of `pixels`.
    """

    pixels: np.ndarray
    operator: Operator

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean image. Subtracting it avoids cancellation in sums of squares."""
        return self.pixels.mean(axis=0)

    @cached_property
    def features(self) -> np.ndarray:
        """[x², x] of the centred images, (T, 2N). A diagonal log-density is linear in these."""
        return _prepend_squares(self.pixels - self.centre)

    def features_of(self, pixels: np.ndarray) -> np.ndarray:
        """The `features` of any flattened images `pixels`, about this data's `centre`."""
        return self.features if pixels is self.pixels else _prepend_squares(pixels - self.centre)

    @cached_property
    def rough_features(self) -> tuple[np.ndarray, np.ndarray]:
        """The `features` in float32, and the norm of each row."""
        features = self.features.astype(np.float32)
        return features, np.linalg.norm(features, axis=1)

    @cached_property
    def variance(self) -> float:
        """The variance of all values, or 1 if they are constant. It scales Φ, Ψ and ε."""
        return float(self.pixels.var()) if np.ptp(self.pixels) else 1.0

    @property
    def scale(self) -> Scale:
        return float(self.centre.mean()), self.variance**0.5

    def subset(self, rows: np.ndarray | slice) -> Data:
        """The images that `rows` indexes."""
        return Data(self.pixels[rows], self.operator)

    def batches(self, n_clusters: int) -> Iterator[Data]:
        """Yield consecutive batches whose posterior over `n_clusters` fits in `BATCH_SIZE`."""
        n_images, n_values = self.pixels.shape
        row_size = n_values + n_clusters * self.operator.n_transforms
        slices = split_rows(n_images, BATCH_SIZE // row_size)
        for rows in slices:
            yield self if len(slices) == 1 else self.subset(rows)


def _prepend_squares(values: np.ndarray) -> np.ndarray:
    return np.hstack([values**2, values])


def split_rows(n_rows: int, block_size: int) -> list[slice]:
    """Consecutive slices that cover `n_rows`, each of `block_size` rows and at least one."""
    step = max(1, block_size)
    return [slice(start, start + step) for start in range(0, n_rows, step)]


def prepare(images: ArrayLike, transforms: Transforms) -> Data:
    """Validate and flatten `images`, and build the matrices Γ of `transforms` for their shape."""
    if not isinstance(transforms, Transforms):
        raise ValueError(
            f"transforms must come from tmgbook.transforms; got a {type(transforms).__name__}. "
            "Use transforms.shifts(2), or transforms.from_matrices for custom matrices."
        )
    stack = validate_images(images)
    return Data(stack.reshape(len(stack), -1), get_operator(transforms, stack.shape[1:]))


def prepare_like(
    images: ArrayLike, transforms: Transforms, shape: tuple[int, ...], scale: Scale | None = None
) -> Data:
    """Call `prepare`, and check `images` against the training images' `shape` and `scale`."""
    stack = validate_images(images)
    if stack.shape[1:] != shape:
        raise ValueError(
            f"The images have shape {stack.shape[1:]}, but the training images have shape "
            f"{shape}. Crop or resize them to match."
        )
    data = prepare(stack, transforms)
    if scale and np.ptp(stack):
        mean, deviation = data.scale
        ratios = abs(mean - scale[0]) / scale[1], deviation / scale[1], scale[1] / deviation
        if max(ratios) > MAX_SCALE_RATIO:
            warnings.warn(
                f"The images have mean {mean:.3g} and standard deviation {deviation:.3g}, but the "
                f"training images had {scale[0]:.3g} and {scale[1]:.3g}. Use one scale for both: "
                "load_frames rescales to [0, 1], as does a dtype of uint8 or uint16.",
                stacklevel=3,
            )
    return data
