import numpy as np
from scene.synthetic import make_texture
from scipy import ndimage

from tmgbook.imaging.alignment import align_template, build_affine_matrices


def test_alignment_recovers_an_affine_pose_despite_an_occluder():
    scene, origin = make_texture((90, 90), sigma=3), np.array([20.0, 20.0])
    expected = np.array([45.6, 44.3, 4, 0.04, 0.02, -0.02])
    matrix = build_affine_matrices(origin, expected)
    template = ndimage.affine_transform(scene, matrix, output_shape=(41, 41))
    scene[25:42, 25:45] = 1
    image, prior = np.dstack([scene, np.ones_like(scene)]), (np.zeros(6), np.full(6, 1e3))
    initial, weights = np.array([45.0, 45, 0, 0, 0, 0]), np.ones((41, 41, 1), np.float32)
    pose = align_template(template[..., None], weights, origin, image, initial, prior, 15)
    np.testing.assert_array_less(np.abs(pose - expected), (0.05, 0.05, 0.2, 0.005, 0.005, 0.005))
