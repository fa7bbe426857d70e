import identities
import numpy as np
import pytest
from PIL import Image

NO_TRACKS = np.empty((0, 6))


def make_track(track_id, frame_indices, left=0):
    """Return a table with one stationary box of 10 x 10 pixels."""
    return np.array([(index, track_id, 0, left, 10, left + 10) for index in frame_indices], float)


TRUE_TRACKS = np.vstack([make_track(1, range(4)), make_track(2, range(4), left=50)])


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [
        ([make_track(9, range(4)), make_track(3, range(4), 50)], 1),
        ([NO_TRACKS], 0),
        ([make_track(1, range(4))], 2 * 4 / (8 + 4)),
        ([make_track(1, [0, 1, 2]), make_track(2, [3])], 2 * 3 / (8 + 4)),
        ([make_track(1, [0, 1, 2]), make_track(1, [3], 50)], 2 * 3 / (8 + 4)),
        ([TRUE_TRACKS, make_track(7, range(6), 25)], 2 * 8 / (8 + 14)),
    ],
    ids=["renamed", "empty", "missed", "fragmented", "switched", "false positives"],
)
def test_idf1(tracks, expected):
    assert identities.compute_idf1(TRUE_TRACKS, np.vstack(tracks)) == pytest.approx(expected)


def test_boxes_match_from_iou_one_half():
    boxes = np.array([(0, 0, 10, 20), (0, 0, 10, 21), (20, 20, 30, 30)])
    assert identities.match_by_iou(TRUE_TRACKS[:1, 2:], boxes).tolist() == [[True, False, False]]


def test_centres_match_within_half_a_true_side():
    boxes = np.array([(7, 8, 9, 10), (8, 8, 10, 10)])  # offsets of (3, 4) and (4, 4)
    assert identities.match_by_centre(TRUE_TRACKS[:1, 2:], boxes).tolist() == [[True, False]]


def test_a_label_has_one_box_around_all_its_pixels():
    labels = np.zeros((2, 5, 9), np.uint8)
    labels[1, 1, 2] = labels[1, 3, 7] = 2
    assert identities.labels_to_tracks(labels).tolist() == [[1, 2, 1, 2, 4, 8]]


@pytest.mark.parametrize("variant", identities.VARIANTS)
def test_restoring_inverts_each_variant(variant):
    labels = np.zeros((2, 5, 9), np.uint8)
    labels[0, 1, 2] = labels[1, 3, 3] = 1
    transformed = labels[identities.VARIANTS[variant]]
    tracks = identities.labels_to_tracks(transformed)
    tracks = identities.restore_tracks(tracks, variant, labels.shape)
    assert sorted(tracks.tolist()) == identities.labels_to_tracks(labels).tolist()
    path = identities.restore_path(np.argwhere(transformed)[:, 1:], variant, labels.shape)
    assert path.tolist() == [[1, 2], [3, 3]]


@pytest.fixture
def keypoints():
    """Three frames of a person whose torso is 10 pixels long, and whose limbs are vertical."""
    points = np.ones((3, 17, 3))
    points[:, 5:11, :2] = [(0, 10), (0, 20), (4, 2), (4, 28), (8, 2), (8, 28)]
    points[:, 11:, :2] = [(10, 10), (10, 20), (14, 10), (14, 20), (18, 10), (18, 20)]
    return points


def test_limb_accuracy(keypoints):
    labels = np.zeros((3, 20, 30), np.uint8)
    assert identities.compute_limb_accuracy(keypoints, labels) == 0
    labels[:] = 3  # one layer can be assigned to only one limb, which has two of the nine points
    assert identities.compute_limb_accuracy(keypoints, labels) == pytest.approx(2 / 9)
    labels[:, :, :5], labels[:, :, 25:], labels[:, 12:, :15], labels[:, 12:, 15:] = 5, 1, 2, 7
    assert identities.compute_limb_accuracy(keypoints, labels) == 1
    keypoints[0, 9, 2] = 0  # an undetected wrist excludes its mid-forearm
    keypoints[1, 15, 0] = 99  # a mid-shin outside the frame is an error
    assert identities.compute_limb_accuracy(keypoints, labels) == pytest.approx(25 / 26)


def test_shoulders_and_hips_are_counted_at_the_median_distance(keypoints):
    near_shoulder = [(2.9, 10), (2.9, 10), (99, 99)]
    far_from_shoulder = [(0, 20), (3.1, 20), (3.1, 20)]
    near_hip = [(10, 20), (np.nan, np.nan), (10, 20)]
    paths = [near_shoulder, near_shoulder, far_from_shoulder, near_hip]
    assert identities.count_shoulders_and_hips(keypoints, paths) == 2
    assert identities.count_shoulders_and_hips(keypoints, []) == 0


@pytest.mark.parametrize(
    ("max_distance", "max_age", "expected_ids"),
    [(5, 2, [0, 0, 0]), (5, 1, [0, 0, 1]), (2.5, 2, [0, 0, 1]), (3, 2, [0, 0, 0])],
)
def test_linking_respects_the_distance_and_age_limits(max_distance, max_age, expected_ids):
    # The last box is 4 pixels from the previous one, and 2.8 from its prediction.
    boxes = [[(0, 0, 2, 2)], [(0, 2, 2, 4)], [], [(0, 6, 2, 8)]]
    detections = [np.reshape(frame_boxes, (-1, 4)) for frame_boxes in boxes]
    assert identities.link_blobs(detections, max_distance, max_age)[:, 1].tolist() == expected_ids


def test_the_tuned_blob_tracker_is_exact_on_a_resized_clip(tmp_path, monkeypatch):
    monkeypatch.setattr(identities, "MAX_SIDE", 60)
    for name in "img1", "gt":
        (tmp_path / name).mkdir()
    rows = ["1,2,1,1,4,4,0"]  # flagged as ignored
    for index in range(6):
        frame = np.zeros((40, 120), np.uint8)
        frame[10:22, 16 * index : 16 * index + 8] = 255
        Image.fromarray(frame).save(tmp_path / "img1" / f"{index}.png")
        rows.append(f"{index + 1},1,{16 * index + 1},11,8,12,1")
    (tmp_path / "gt" / "gt.txt").write_text("\n".join(rows))

    detector, linker = identities.tune_blob_tracker([tmp_path], identities.match_by_iou)
    frames, scale = identities.load_clip(tmp_path)
    detections = identities.detect_blobs(identities.subtract_median(frames), **detector)
    tracks = identities.scale_tracks(identities.link_blobs(detections, **linker), scale)
    assert identities.compute_idf1(identities.load_true_tracks(tmp_path), tracks) == 1
