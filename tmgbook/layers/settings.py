"""The settings shared by the stages of the paper's algorithm."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tmgbook.layers.densities import Outliers, uniform
from tmgbook.layers.search import build_window_steps

MAX_OBJECTS = 255  # labels are uint8


@dataclass(frozen=True)
class Settings:
    """The resolved parameters of `GLOMO(refine=False)`, which documents them."""

    n_objects: int | None = None  # L, or None to stop automatically
    exhaustive: bool = False
    moving_camera: bool = False
    window: int = 15
    angles: tuple[float, ...] = (0,)  # in degrees; (0,) disables rotation
    focus: int = 1
    alpha: float = 0.9  # α
    sigma: float | None = None  # lower bound on σ, as a fraction of the intensity range
    outliers: Outliers = uniform  # U
    progress_callback: Callable[[], object] = lambda: None  # called after each layer

    @property
    def steps(self) -> np.ndarray:
        """The pose offsets that the tracker searches between consecutive frames."""
        return build_window_steps(self.window, self.angles)

    def build_local_steps(self, side: int) -> np.ndarray:
        """Return a cube of pose offsets: `side` shifts on each axis, and `side` adjacent angles."""
        spacing = np.diff(sorted(self.angles)).min() if len(self.angles) > 1 else 0
        return build_window_steps(side, np.unique(spacing * (np.arange(side) - side // 2)))
