"""Draw the sprites of the generated scenes: people and beetles.

Control points are listed as x, y, x, y, ... with x to the right and y down. The origin is the base
of the neck, or an arm's shoulder. One unit is one frame pixel at scale 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy import interpolate, ndimage

from tmgbook.datasets.loaders import load_photo

SKIN_COLOURS = [(0.96, 0.76, 0.63), (0.85, 0.62, 0.46), (0.66, 0.45, 0.32)]
HAIR_COLOURS = [(0.13, 0.10, 0.08), (0.22, 0.14, 0.09), (0.10, 0.10, 0.12)]  # as dark as foliage
BODY_COLOURS = [(0.75, 0.17, 0.16), (0.15, 0.30, 0.62), (0.85, 0.45, 0.12), (0.48, 0.22, 0.52)]
CREAM, DENIM = (0.93, 0.9, 0.82), (0.3, 0.42, 0.7)
BLACK, LIPS = (0.08, 0.07, 0.07), (0.6, 0.27, 0.25)
PATTERNS = ("stripes", "white", "checks")
LENS_SIGMA = 0.45  # of the point spread function, in frame pixels


@dataclass(frozen=True)
class Sprite:
    """A supersampled RGBA image."""

    pixels: np.ndarray  # (height, width, 4), with premultiplied alpha
    origin: np.ndarray  # the (row, column) in `pixels` that a pose positions and rotates about
    supersampling: float  # sprite pixels per frame pixel


def draw_beetle(rng: np.random.Generator, scale: float) -> Sprite:
    """Draw a textured ellipse of 14 x 7 pixels times `scale`, with a dark head on the right."""
    resolution = max(3, 2 * scale)
    y, x = np.mgrid[-6 : 6 : 1 / resolution, -10 : 10 : 1 / resolution]
    radius = np.hypot(y / 3.5, x / 7)
    texture = ndimage.gaussian_filter(rng.standard_normal(radius.shape), resolution)
    shading = (1 - 0.4 * radius**2) * (1 + 0.4 * texture / texture.std()).clip(0.2, 1.6)
    colours = np.where(x[..., None] > 4, BLACK, shading[..., None] * rng.choice(BODY_COLOURS))
    pixels = np.dstack([colours, np.ones_like(radius)]) * (radius < 1)[..., None]
    supersampling = resolution / scale
    pixels = ndimage.gaussian_filter(pixels, LENS_SIGMA * supersampling, axes=(0, 1))
    return Sprite(pixels.astype(np.float32), resolution * np.array([6, 10]), supersampling)


class Person:
    """Draws one person at `scale`, with colours from `rng` and a shirt in one of `PATTERNS`."""

    def __init__(self, rng: np.random.Generator, pattern: str, scale: float) -> None:
        self.skin, self.hair = rng.choice(SKIN_COLOURS), rng.choice(HAIR_COLOURS)
        self.shirt = rng.choice(BODY_COLOURS)
        self.pattern, self.pattern_period, self.scale = pattern, rng.uniform(7, 11), scale
        self.fine_texture = np.roll(load_photo("grass"), rng.integers(512, size=2).tolist(), (0, 1))
        self.coarse_texture = ndimage.uniform_filter(self.fine_texture, (25, 7), mode="wrap")
        self.resolution = max(3, 2 * scale)  # canvas pixels per unit

    def draw_bust(self, facing: int) -> Sprite:
        """Draw head to hips in profile, about 70 units wide. `facing` is 1 (right) or -1 (left)."""
        self.reset_canvas(-32, -48, 46, 84)
        self.fill_spline([-9, -16, 5, -12, 7, 4, -2, 8, -12, 2], 0.88 * self.skin)
        back = [-12, -4, -24, 10, -29, 32, -26, 58, -27, 82]
        self.fill_spline([*back, 0, 83, 27, 82, 29, 56, 27, 28, 18, 11, 7, 3])
        self.stroke_path([-12, -3, -2, 2, 8, 4], [2.5, 2.5, 2], 0.8 * self.shirt)
        self.stroke_path([-4, 52, 24, 52, 33, 49], [7, 5, 4.2], self.skin)
        self.fill_spline([30, 45, 35, 40, 37, 43, 42, 45, 42, 52, 33, 54], self.skin)
        self.stroke_path([-6, 21, -7, 50, 12, 53], [12, 9.5, 7.5])
        self.draw_head(1)
        return self.to_sprite(facing)

    def draw_walker(self, limb_angles: Sequence[Sequence[float]], facing: int = 1) -> Sprite:
        """Draw the whole figure in profile, about 98 units tall. `facing` is as in `draw_bust`.

        `limb_angles` is (thigh, shin, upper arm, forearm) for the near side, then for the far side,
        in degrees forward of straight down.
        """

        def locate_joints(top: float, degrees: tuple, lengths: tuple) -> np.ndarray:
            angles = np.radians(degrees)
            segments = np.array([np.sin(angles), np.cos(angles)]) * lengths
            return np.cumsum([(0, top), *segments.T], axis=0)

        self.reset_canvas(-36, -22, 36, 86)
        for (thigh, shin, upper, forearm), gain in zip(limb_angles[::-1], (0.65, 1), strict=True):
            leg = locate_joints(36, (thigh, shin, shin + 85), (21, 21, 7))
            arm = locate_joints(6, (upper, forearm, forearm), (15, 12, 4))
            self.stroke_path(leg[2:], [2.8, 2.2], gain * np.array(CREAM))
            self.stroke_path(leg[:3], [6.5, 4.6, 3.2], gain * np.array(DENIM))
            if gain == 1:  # the torso lies between the far limbs and the near arm
                self.stroke_path([0, -5, 0, 2], [2.8, 3], 0.88 * self.skin)
                self.fill_spline([-4, 0, -9, 9, -8, 24, -8, 37, 0, 39, 8, 37, 9, 22, 8, 9, 3, 1])
            self.stroke_path(arm[2:], [2.2, 2.5], gain * self.skin)
            self.stroke_path(arm[:3], [4.2, 3.4, 2.7], gain * self.shirt)
        self.draw_head(0.44)
        return self.to_sprite(facing)

    def draw_torso(self) -> Sprite:
        """Draw the head and torso from the front. The shoulders are at x = -14 and 14, y = 7."""
        self.reset_canvas(-22, -30, 22, 60)
        right_side = np.array([(6, -0.5), (15, 2), (18.5, 9), (17, 24), (16, 40), (17, 58)])
        self.fill_spline(np.vstack([right_side, right_side[::-1] * (-1, 1)]))
        self.stroke_path([0, -7, 0, 0.5], [4, 4.6], 0.88 * self.skin)
        self.fill_spline([0, -28, 8, -25, 10, -17, 8, -10, -8, -10, -10, -17, -8, -25], self.hair)
        self.stroke_path([-8, -13, 8, -13], [1.9, 1.9], 0.9 * self.skin)
        face = [2, -22, 7, -19, 7.5, -11, 4, -4.5, -4, -4.5, -7.5, -11, -6.5, -18]
        self.fill_spline(face, self.skin)
        for x in (-3.2, 3.2):
            self.stroke_path([x, -14, x, -13.6], [1, 1], BLACK)
            self.stroke_path([x - 1.3, -16.6, x + 1.3, -16.6], [0.4, 0.4], self.hair)
        self.stroke_path([0, -12.5, 0, -10.5], [0.5, 0.9], 0.8 * self.skin)
        self.stroke_path([-2.6, -8.2, 0, -7.2, 2.6, -8.2], [0.5, 0.8, 0.5], LIPS)
        return self.to_sprite()

    def draw_arm(self, facing: int) -> Sprite:
        """Draw a horizontal arm, about 44 units long. `facing` is 1 (right) or -1 (left)."""
        self.reset_canvas(-9, -10, 47, 10)
        self.fill_spline([31, -3, 37, -3.8, 43, -3, 44, 0, 41, 2.6, 32, 2.2], self.skin)
        self.stroke_path([35, -2, 38, -6], [1.7, 1.2], self.skin)
        self.stroke_path([0, 0, 17, 1.5, 30, 0], [6.2, 5.2, 4])
        return self.to_sprite(facing)

    def draw_head(self, scale: float) -> None:
        """Add a head in profile to the canvas, about 40 units tall times `scale`."""
        face = [-14, -30, -2, -41, 11, -37, 15, -29, 15, -25, 19.5, -19, 16, -16.5, 15.5, -12]
        self.fill_spline(scale * np.array([*face, 13, -6, 4, -6, -8, -13]), self.skin)
        hair = [15, -35, 11, -42, -2, -45, -14, -39, -18, -27, -12, -13, -6, -17, -3, -26, 2, -26]
        self.fill_spline(scale * np.array([*hair, 5, -33]), self.hair)
        for points, radii, colour in [
            ([-3, -23, -2, -19], [2.8, 2], 0.92 * self.skin),  # ear
            ([10.5, -25, 10.5, -24.2], [1.3, 1.3], BLACK),  # eye
            ([8, -29, 13, -28.6], [0.7, 0.7], self.hair),  # eyebrow
            ([10, -13.6, 14.8, -12.8], [0.5, 0.9], LIPS),
        ]:
            self.stroke_path(scale * np.array(points), scale * np.array(radii), colour)

    def reset_canvas(self, left: int, top: int, right: int, bottom: int) -> None:
        """Start a transparent canvas from (`left`, `top`) to (`right`, `bottom`), in units."""
        self.top_left = np.array([left, top])
        self.size = round((right - left) * self.resolution), round((bottom - top) * self.resolution)
        self.canvas = np.zeros((*self.size[::-1], 4), np.float32)

    def fill_spline(self, points: ArrayLike, colour: ArrayLike | None = None) -> None:
        """Fill the closed cubic spline through `points`. `colour=None` is the shirt's pattern."""
        knots = self._to_canvas(points)
        knots = np.vstack([knots, knots[0]])
        times = np.cumsum([0, *np.linalg.norm(np.diff(knots, axis=0), axis=1) ** 0.5])
        spline = interpolate.CubicSpline(times, knots, bc_type="periodic")
        mask = Image.new("1", self.size)
        ImageDraw.Draw(mask).polygon(spline(np.linspace(0, times[-1], 200)).ravel().tolist(), 1)
        self._fill_mask(np.asarray(mask), colour)

    def stroke_path(
        self, points: ArrayLike, radii: ArrayLike, colour: ArrayLike | None = None
    ) -> None:
        """Sweep a disc along `points`, interpolating `radii`. `colour` is as in `fill_spline`."""
        discs = np.column_stack([self._to_canvas(points), np.array(radii) * self.resolution])
        mask = Image.new("1", self.size)
        for x, y, radius in np.linspace(discs[:-1], discs[1:], 30).reshape(-1, 3):
            ImageDraw.Draw(mask).circle((x, y), radius, 1)
        self._fill_mask(np.asarray(mask), colour)

    def to_sprite(self, facing: int = 1) -> Sprite:
        """Return the canvas with lens blur, mirrored if `facing` is -1."""
        supersampling = self.resolution / self.scale
        margin = round(2 * supersampling)
        pixels = np.pad(self.canvas, ((margin,) * 2, (margin,) * 2, (0, 0)))
        pixels = ndimage.gaussian_filter(pixels, LENS_SIGMA * supersampling, axes=(0, 1))
        column, row = margin - self.top_left * self.resolution
        column = column if facing == 1 else pixels.shape[1] - 1 - column
        return Sprite(pixels[:, ::facing], np.array([row, column]), supersampling)

    def _to_canvas(self, points: ArrayLike) -> np.ndarray:
        return (np.reshape(points, (-1, 2)) - self.top_left) * self.resolution

    def _fill_mask(self, mask: np.ndarray, colour: ArrayLike | None) -> None:
        rows, columns = np.nonzero(mask)
        x, y = columns / self.resolution, rows / self.resolution
        # Shading darkens the boundary, which separates a sleeve from the shirt behind it.
        crop = mask[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        width = max(1, min(crop.shape) // 3)
        shading = 0.42 + 0.62 * ndimage.uniform_filter(1.0 * crop, width, mode="constant")[crop]
        texel = (2 * y).astype(int), (2 * x).astype(int)
        shading *= 1 + 0.25 * (self.fine_texture[texel] - 0.46)
        if colour is None:
            shading *= 1 + 1.6 * (self.coarse_texture[texel] - 0.46)
            uv = np.array([x - x.min(), y - y.min() + 1.5 * np.sin(x / 9)])
            wave_x, wave_y = np.sin(2 * np.pi / self.pattern_period * uv)
            if self.pattern == "white":
                colour = (1.15, 1.15, 1.18)  # saturates the sensor
            else:
                checks = 0.5 * (wave_y > -0.5) + 0.5 * (wave_x > 0)
                weight = checks if self.pattern == "checks" else wave_y > 0
                colour = CREAM + np.outer(weight, self.shirt - CREAM)
        self.canvas[mask, :3] = shading[:, None] * np.asarray(colour)
        self.canvas[mask, 3] = 1
