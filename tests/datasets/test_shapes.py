import numpy as np

from tmgbook.datasets.shapes import STUCK_PIXELS, make_shapes, shape_masks


def test_each_image_is_its_shape_at_its_shift_with_the_stuck_pixels():
    shapes = make_shapes(count=40, clutter=0.5)
    for image, label, shift in zip(shapes.images, shapes.labels, shapes.shifts, strict=True):
        expected = np.roll(shape_masks()[label], shift, (0, 1))
        expected[*np.transpose(STUCK_PIXELS)] = True
        np.testing.assert_array_equal(image == 1, expected)
