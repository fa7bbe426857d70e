"""Four shapes in clutter, after section 4 of Frey and Jojic. The bitmaps are our own."""

import numpy as np

from tmgbook.checks import check_count
from tmgbook.datasets.truth import ImageSet

SHAPE_NAMES = ("large square", "large circle", "small square", "pac-man")
_BITMAPS = """
#####  .###.  .....  .....
#...#  #...#  .###.  .###.
#...#  #...#  .###.  ###..
#...#  #...#  .###.  ###..
#####  .###.  .....  .###.
"""
STUCK_PIXELS = ((1, 6), (7, 2))  # (row, column)


def shape_masks() -> np.ndarray:
    """Return the four shapes, centred, as a boolean (4, 9, 9) array."""
    pixels = np.array([list(map(list, row.split())) for row in _BITMAPS.strip().splitlines()])
    return np.pad(pixels.swapaxes(0, 1) == "#", ((0, 0), (2, 2), (2, 2)))


def make_shapes(
    count: int = 200, max_shift: int = 2, clutter: float = 1.0, random_state: int | None = 0
) -> ImageSet:
    """Generate `count` 9 x 9 images of one white shape each, on uniform noise in [0, `clutter`].

    Shapes are shifted by up to `max_shift` on each axis; above 2 the border may crop them. The two
    `STUCK_PIXELS` are always white. `random_state` is the seed.
    """
    check_count("count", count, 1)
    check_count("max_shift", max_shift, 0)
    if not 0 <= clutter <= 1:
        raise ValueError(f"clutter must be in [0, 1]; got {clutter}.")
    rng = np.random.default_rng(random_state)
    labels = rng.permutation(np.arange(count) % len(SHAPE_NAMES))
    shifts = rng.integers(-max_shift, max_shift + 1, (count, 2))
    images = rng.uniform(0, clutter, (count, 9, 9)).astype(np.float32)
    masks = np.pad(shape_masks(), ((0, 0), (max_shift, max_shift), (max_shift, max_shift)))
    for image, label, (top, left) in zip(images, labels, max_shift - shifts, strict=True):
        image[masks[label, top : top + 9, left : left + 9]] = 1
    images[:, *np.transpose(STUCK_PIXELS)] = 1
    return ImageSet(images, labels=labels, shifts=shifts)
