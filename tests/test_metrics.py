import numpy as np
import pytest

from tmgbook import metrics


def test_purity_counts_the_most_frequent_label_of_each_cluster():
    assert metrics.purity(np.array([0, 0, 1, 1, 1]), np.array([4, 4, 4, 7, 7])) == 4 / 5


def test_shift_recovery_ignores_one_offset_per_cluster():
    true_shifts, clusters = np.array([(0, 0), (1, 2), (3, 1), (0, 1)]), np.array([0, 0, 1, 1])
    offsets = np.array([(5, 5), (5, 5), (1, 0), (0, 1)])
    assert metrics.shift_recovery(true_shifts, true_shifts + offsets, clusters) == 3 / 4


def test_sharpness_is_the_rms_difference_of_adjacent_pixels():
    images = np.array([[[0, 2], [0, 2]], [[1, 1], [1, 1]]])
    np.testing.assert_allclose(metrics.sharpness(images), [2**0.5, 0])


def test_match_layers_assigns_one_to_one_and_marks_unmatched_objects():
    truth, labels = np.array([0, 1, 1, 2, 2, 2, 3]), np.array([2, 2, 2, 1, 1, 0, 0])
    matches, iou = metrics.match_layers(truth, labels)
    assert matches.tolist() == [1, 0, -1]
    np.testing.assert_allclose(iou, [2 / 3, 2 / 3, 0])


def test_pose_errors_ignore_constant_offsets_and_occluded_frames():
    poses = np.array([(6, 5, 33), (4, 5, 27), (99, 99, 99)])
    errors = metrics.pose_errors(np.zeros((3, 3)), poses, areas=np.array([8, 8, 2]))
    assert errors == pytest.approx((1, 3))
