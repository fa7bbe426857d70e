"""Small inputs with a known ground truth, for the unit tests of the default's stages."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.foreground.background import fit_background
from tmgbook.scene.foreground.camera import Camera
from tmgbook.scene.foreground.segmentation import Segmentation

SHAPE, FRAME_COUNT = (40, 64), 12
OPTIONS = Options(
    n_objects=None,
    ordered=True,
    rotation=False,
    n_views=1,
    window=15,
    angles=(-16, -8, 0, 8, 16),
    alpha=0.9,
    min_sigma=CONFIG.noise_sigma,
    seed=0,
    progress_callback=lambda: None,
)
UNORDERED_OPTIONS = replace(OPTIONS, ordered=False)


def make_texture(shape, seed=0, sigma=1.5):
    """Gaussian noise blurred by `sigma` pixels, with mean 0.5 and standard deviation 0.15."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
    return np.float32(0.5 + 0.15 * noise / noise.std())


def make_sequence(images):
    """A `FrameSequence` of `images`, (T, H, W) or (T, H, W, C), in which every pixel is valid."""
    images = np.float32(images)
    valid = np.ones(images.shape[1:3], np.float32)
    return FrameSequence(images.reshape(*images.shape[:3], -1), valid)


def fit_static_background(images, foreground=None):
    """Fit the background of a static camera to `images` (T, H, W), with noise added."""
    frames = make_sequence(images + np.random.default_rng(0).normal(0, 0.005, images.shape))
    foreground = np.zeros(images.shape, np.float32) if foreground is None else foreground
    camera = Camera.create(frames.shape, len(frames), False)
    return fit_background(frames, camera, foreground, 1 - foreground, OPTIONS)


@dataclass(frozen=True, eq=False)
class Patch:
    """A textured rectangle that translates along one row."""

    appearance: np.ndarray  # (h, w)
    top: int
    lefts: object  # its left column in each frame, or None where it is absent

    @property
    def boxes(self):
        """Its box in each frame where it is present, by frame index."""
        height, width = self.appearance.shape
        return {
            time: np.s_[self.top : self.top + height, left : left + width]
            for time, left in enumerate(self.lefts)
            if left is not None
        }


LARGE = Patch(make_texture((22, 20), seed=1, sigma=1), 8, range(4, 40, 3))
SMALL = Patch(make_texture((16, 14), seed=2, sigma=1), 12, range(48, 0, -4))  # crosses LARGE


def render_patches(*patches, shape=SHAPE):
    """The true `Segmentation` and labels of `patches`, which are numbered from 1, front to back."""
    images = np.tile(make_texture(shape, seed=9) - 0.3, (len(patches[0].lefts), 1, 1))
    labels = np.zeros(images.shape, np.uint16)
    for label, patch in reversed(list(enumerate(patches, start=1))):
        for time, box in patch.boxes.items():
            images[time][box], labels[time][box] = patch.appearance, label
    foreground, camera = np.float32(labels > 0), Camera.create(shape, len(images), False)
    background = fit_static_background(images, foreground)
    segmentation = Segmentation(
        make_sequence(images), camera, np.zeros_like(foreground), background, foreground
    )
    return segmentation, labels
