"""The emission models: p(x | c, l) of (5), and the expectations (18)-(20) given a posterior.

They are independent of how the posterior is computed. The pair (c, l) has the index c L + l.
"""

from typing import Protocol

import numpy as np

from tmgbook.mixture.emissions import blocks, warped
from tmgbook.mixture.emissions.blocks import BlockEmissions
from tmgbook.mixture.emissions.fourier import FourierEmissions
from tmgbook.mixture.emissions.shifted import ShiftEmissions
from tmgbook.mixture.emissions.warped import WarpEmissions
from tmgbook.mixture.model import Data, Parameters, Statistics


class Emissions(Protocol):
    data: Data
    parameters: Parameters

    def __init__(self, data: Data, parameters: Parameters) -> None: ...

    def densities_of(self, pixels: np.ndarray) -> np.ndarray:
        """log p(x | c, l) of (5) for any flattened images `pixels`, (count, C L)."""

    def compute_statistics(self, posterior: np.ndarray) -> Statistics:
        """The sums of (18)-(20) over `data`, given its `posterior` P(c, l | x), (T, C L)."""


def select_emissions(
    data: Data, n_clusters: int, n_factors: int, after_warp: bool
) -> type[Emissions]:
    """The fastest exact emission model for `data`. Raises ValueError if it would be too large."""
    operator = data.operator
    if operator.cyclic:
        return FourierEmissions
    if operator.sources is not None and not n_factors:
        return ShiftEmissions
    n_pairs, n_values = n_clusters * operator.n_transforms, data.pixels.shape[1]
    if operator.is_diagonal or after_warp:
        warped.check_size(n_pairs, n_values, n_factors)
        return WarpEmissions
    blocks.check_size(n_pairs, n_values)
    return BlockEmissions
