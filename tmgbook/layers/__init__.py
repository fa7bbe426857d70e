"""Titsias and Williams (2004): greedy learning of layers from video. Start reading at `greedy`."""

from tmgbook.layers.greedy import first_evidence, first_layer, learn_background
from tmgbook.layers.model import Evidence, Layer, to_images, to_planes
from tmgbook.layers.settings import Settings

__all__ = [
    "Evidence",
    "Layer",
    "Settings",
    "first_evidence",
    "first_layer",
    "learn_background",
    "to_images",
    "to_planes",
]
