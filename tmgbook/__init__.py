"""Transformed mixtures of Gaussians, and layers from video.

The imports are lazy, so that importing the package loads no library.
"""

lazy import tmgbook.baselines as baselines
lazy import tmgbook.datasets as datasets
lazy import tmgbook.layers as layers
lazy import tmgbook.media as media
lazy import tmgbook.metrics as metrics
lazy import tmgbook.mixture as mixture
lazy import tmgbook.show as show
lazy import tmgbook.transforms as transforms
lazy from tmgbook.glomo import GLOMO
lazy from tmgbook.layers.joints import find_joints
lazy from tmgbook.media import load_frames
lazy from tmgbook.mixture.classifier import TMGClassifier
lazy from tmgbook.mixture.tmg import TMG
lazy from tmgbook.results import save_results

__all__ = [
    "GLOMO",
    "TMG",
    "TMGClassifier",
    "baselines",
    "datasets",
    "find_joints",
    "layers",
    "load_frames",
    "media",
    "metrics",
    "mixture",
    "save_results",
    "show",
    "transforms",
]
