"""A layer's parameters, and the data that they are learned from.

Dimensions: T frames of H x W pixels and C channels; a layer has V views of h x w pixels.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tmgbook.imaging.boxes import Box, Shape
from tmgbook.layers.densities import Outliers, compute_density, compute_outlier_density, uniform
from tmgbook.layers.warp import lift_all, place, to_frame


@dataclass(frozen=True, eq=False)
class Layer:
    """One object of equation (2): its `masks` π, `colours` f, noise `sigma` and `poses` j."""

    masks: np.ndarray  # π, (V, h, w)
    colours: np.ndarray  # f, (C, V, h, w)
    sigma: float  # σ_f
    origin: np.ndarray  # the (row, column) in the masks whose position the poses give
    poses: np.ndarray  # j, (T, 3): row, column, degrees counter-clockwise
    visible: np.ndarray  # (T,); where False, the layer is not rendered and its pose is unreliable
    views: np.ndarray  # (T,): the view index of each frame
    nearest: bool = False  # whether warps use nearest-neighbour interpolation, as in the paper
    stretches: np.ndarray | None = None  # (T, 2, 2), applied about the origin before each pose
    parent: int | None = None  # for a hinged part, the index of its parent in `layers_`

    @classmethod
    def start(
        cls,
        mask: np.ndarray,
        colours: np.ndarray,
        sigma: float,
        corner: Shape,
        count: int,
        time: int,
    ) -> Layer:
        """Create a layer of one view from π = `mask`, f = `colours` (C, h, w) and σ_f = `sigma`.

        Its top left pixel is at `corner` in all `count` frames. Only frame `time` is `visible`.
        """
        origin, views = np.array(mask.shape, float) // 2, np.zeros(count, int)
        poses, visible = np.tile([*(origin + corner), 0], (count, 1)), np.arange(count) == time
        return cls(mask[None], colours[:, None], sigma, origin, poses, visible, views)

    @property
    def shape(self) -> Shape:
        return self.masks.shape[1:]

    @property
    def main_view(self) -> int:
        """The index of the most frequent view."""
        return int(np.bincount(self.views, self.visible).argmax())

    @property
    def mask(self) -> np.ndarray:
        """π of the main view, (h, w): the probability that a pixel belongs to the object."""
        return self.masks[self.main_view]

    @property
    def appearances(self) -> np.ndarray:
        """f with channels last: (V, h, w), or (V, h, w, 3) in colour."""
        return to_images(self.colours)

    @property
    def appearance(self) -> np.ndarray:
        """f of the main view, with channels last."""
        return self.appearances[self.main_view]

    @property
    def centre(self) -> np.ndarray:
        """The mask's centroid, relative to `origin`."""
        mask = self.masks.sum(axis=0) + 1e-9
        moments = [mask.sum(axis=1 - axis) @ np.arange(mask.shape[axis]) for axis in (0, 1)]
        return np.array(moments) / mask.sum() - self.origin

    def locate(self, point: np.ndarray) -> np.ndarray:
        """Return the frame coordinates (T, 2) of `point`, a (row, column) of the mask."""
        return to_frame(np.asarray(point) - self.origin, self.poses, self.stretches)

    def moved(self, rows: float = 0, columns: float = 0, degrees: float = 0) -> Layer:
        """Return a copy translated by `rows` and `columns`, and rotated by `degrees`."""
        return replace(self, poses=self.poses + (rows, columns, degrees))

    def retimed(self, times: np.ndarray) -> Layer:
        """Return a copy that has only the frames with the indices `times`, in that order."""
        stretches = None if self.stretches is None else self.stretches[times]
        poses, visible, views = self.poses[times], self.visible[times], self.views[times]
        return replace(self, poses=poses, visible=visible, views=views, stretches=stretches)

    def placed(self, maps: np.ndarray, shape: Shape) -> list[tuple[int, Box, np.ndarray]]:
        """Warp `maps` (F, V, h, w) into each visible frame of `shape`, as (time, box, patch)."""
        patches = []
        for time in np.flatnonzero(self.visible).tolist():
            view, pose = maps[:, self.views[time]], self.poses[time]
            stretch = None if self.stretches is None else self.stretches[time]
            patches.append((time, *place(view, self.origin, pose, shape, self.nearest, stretch)))
        return patches


@dataclass(frozen=True, eq=False)
class Evidence:
    """The data in (7) or (12) for one layer, in frame coordinates or in layer coordinates.

    `maps` stacks three arrays, so that one warp transforms them all: `pixels`, x (C, T, H, W);
    `behind`, the background T b (the same shape); and `weights`, z or w (T, H, W).
    """

    maps: np.ndarray
    sigma: float  # σ_b
    alpha: float  # α
    outliers: Outliers = uniform  # U

    @classmethod
    def of(
        cls,
        pixels: np.ndarray,
        behind: np.ndarray | float,
        weights: np.ndarray | float,
        sigma: float,
        alpha: float,
        outliers: Outliers = uniform,
    ) -> Evidence:
        """Stack `pixels`, `behind` and `weights`; `sigma`, `alpha` and `outliers` are σ_b, α, U."""
        maps = np.empty((2 * len(pixels) + 1, *pixels.shape[1:]), np.float32)
        evidence = cls(maps, sigma, alpha, outliers)
        evidence.pixels[:], evidence.behind[:], evidence.weights[:] = pixels, behind, weights
        return evidence

    @property
    def pixels(self) -> np.ndarray:
        return self.maps[: len(self.maps) // 2]

    @property
    def behind(self) -> np.ndarray:
        return self.maps[len(self.maps) // 2 : -1]

    @property
    def weights(self) -> np.ndarray:
        return self.maps[-1]

    @cached_property
    def u(self) -> np.ndarray:
        """The outlier density U(x): (T, H, W), or a scalar if it is uniform."""
        return compute_outlier_density(self.pixels, self.outliers)

    @cached_property
    def behind_density(self) -> np.ndarray:
        """The background density p_b of (3), (T, H, W)."""
        return compute_density(self.pixels, self.behind, self.sigma, self.alpha, self.u)

    def lifted(self, layer: Layer, times: np.ndarray, poses: np.ndarray | None = None) -> Evidence:
        """Apply T': warp the frames `times` onto `layer`, by `poses` or else by its own poses."""
        poses = layer.poses[times] if poses is None else poses
        maps = lift_all(self.maps, layer.origin, poses, layer.shape, times, layer.nearest)
        return replace(self, maps=maps)


def to_planes(images: np.ndarray) -> np.ndarray:
    """Convert `images` (count, H, W) or (count, H, W, 3) to channels first, (C, count, H, W)."""
    return images[None] if images.ndim == 3 else np.moveaxis(images, -1, 0)


def to_images(planes: np.ndarray) -> np.ndarray:
    """Convert `planes` to channels last: the inverse of `to_planes`."""
    return planes[0] if len(planes) == 1 else np.moveaxis(planes, 0, -1)
