"""Small bundled data sets, and seeded generators of data with ground truth."""

from tmgbook.datasets.heads import make_heads
from tmgbook.datasets.loaders import (
    CLIPS,
    PHOTOS,
    digit_splits,
    load_boxes,
    load_clip,
    load_digits,
    load_photo,
    load_walker,
)
from tmgbook.datasets.scenes import (
    STORIES,
    make_body,
    make_crossing,
    make_handheld,
    make_swarm,
    make_walker,
)
from tmgbook.datasets.shapes import make_shapes
from tmgbook.datasets.textures import make_random_walk, make_scattered
from tmgbook.datasets.truth import ImageSet, Scene

__all__ = [
    "CLIPS",
    "ImageSet",
    "PHOTOS",
    "STORIES",
    "Scene",
    "digit_splits",
    "load_boxes",
    "load_clip",
    "load_digits",
    "load_photo",
    "load_walker",
    "make_body",
    "make_crossing",
    "make_handheld",
    "make_heads",
    "make_random_walk",
    "make_scattered",
    "make_shapes",
    "make_swarm",
    "make_walker",
]
