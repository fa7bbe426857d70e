import numpy as np

from replication import rules


def test_iou_pools_all_groups_in_which_a_class_is_the_majority():
    truth = np.array([0, 0, 0, 0, 1, 1, 1, 2])
    groups = np.array([5, 5, 6, 7, 7, 7, 7, 7])
    assert np.allclose(rules.overlaps(truth, groups), [3 / 4, 3 / 5, 0])
