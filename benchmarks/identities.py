"""Object identities (IDF1) beside a tuned blob tracker, and limb accuracy, on real video.

The environment variables TRACKS and LIMBS name the data's directories:

    TRACKS/people/CLIP/img1/*     TRACKS/people/CLIP/gt/gt.txt
    TRACKS/animals/CLIP/img1/*    TRACKS/animals/CLIP/gt/gt.txt
    LIMBS/CLIP/img1/*             LIMBS/CLIP/keypoints.npy
    LIMBS/CLIP.npz                with `frames` only: jumping jacks

gt.txt is in MOTChallenge format. keypoints.npy is (frame, COCO keypoint, row/column/confidence).

A table of tracks is an array (n, 6) of frame index, track ID, top, left, bottom and right. Boxes
are slice bounds in the input's pixels.
"""

import itertools
import os
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from natsort import natsorted
from PIL import Image
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from tables import measure_seconds, print_header, print_row, print_summary_rows

from tmgbook import GLOMO, find_joints, load_frames

MAX_SIDE = 320
MIN_IOU = 0.5
MAX_JOINT_DISTANCE = 0.3  # in torso lengths
# Each variant indexes (frame, row, column), and is its own inverse.
VARIANTS = {"original": np.s_[:], "mirrored": np.s_[:, :, ::-1], "reversed": np.s_[::-1]}

SHOULDERS, HIPS = [5, 6], [11, 12]
# (limb index, the keypoints to average): the torso's centre, then each elbow and mid-forearm, then
# each knee and mid-shin.
LIMB_POINTS = [
    (0, SHOULDERS + HIPS),
    *[(1, [7]), (1, [7, 9]), (2, [8]), (2, [8, 10])],
    *[(3, [13]), (3, [13, 15]), (4, [14]), (4, [14, 16])],
]
LIMB_COUNT = 5

# The blob tracker's grid search. Lengths and areas are in pixels of the resized frames.
DETECTOR_GRID = {
    "threshold": (0.04, 0.07, 0.12, 0.2, 0.35),
    "closing_size": (1, 5),
    "min_area": (5, 40, 160),
}
LINKER_GRID = {"max_distance": (10, 20, 40), "max_age": (3, 15)}
VELOCITY_GAIN = 0.3  # the beta of an alpha-beta filter with alpha = 1


def match_by_iou(true_boxes, boxes):
    """Return whether each of `true_boxes` (m, 4) has IoU >= `MIN_IOU` with each of `boxes`."""
    top_left = np.maximum(true_boxes[:, None, :2], boxes[:, :2])
    bottom_right = np.minimum(true_boxes[:, None, 2:], boxes[:, 2:])
    intersection = (bottom_right - top_left).clip(min=0).prod(axis=2)
    true_areas, areas = ((x[:, 2:] - x[:, :2]).prod(axis=1) for x in (true_boxes, boxes))
    return intersection >= MIN_IOU * (true_areas[:, None] + areas - intersection)


def match_by_centre(true_boxes, boxes):
    """Return whether each centre of `boxes` is within half a side of that of each `true_boxes`."""
    sides = (true_boxes[:, 2:] - true_boxes[:, :2]).mean(axis=1)
    return cdist(compute_centres(true_boxes), compute_centres(boxes)) <= sides[:, None] / 2


def compute_centres(boxes):
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def compute_idf1(true_tracks, tracks, match_boxes=match_by_iou):
    """Return the IDF1 of `tracks` against `true_tracks`: 2 IDTP / (true boxes + predicted boxes).

    IDTP is the number of boxes that pass `match_boxes`, under the one-to-one assignment of track
    IDs that maximises it over the whole clip.
    """
    true_ids, true_indices = np.unique(true_tracks[:, 1], return_inverse=True)
    ids, indices = np.unique(tracks[:, 1], return_inverse=True)
    match_counts = np.zeros((len(true_ids), len(ids)))
    for frame_index in np.unique(true_tracks[:, 0]):
        true_rows, rows = true_tracks[:, 0] == frame_index, tracks[:, 0] == frame_index
        matches = match_boxes(true_tracks[true_rows, 2:], tracks[rows, 2:])
        match_counts[np.ix_(true_indices[true_rows], indices[rows])] += matches
    true_positives = match_counts[linear_sum_assignment(match_counts, maximize=True)].sum()
    return float(2 * true_positives / (len(true_tracks) + len(tracks)))


def labels_to_tracks(labels):
    """Return a table with the bounding box of each non-zero label in each frame of `labels`."""
    rows = [
        (frame_index, label, box[0].start, box[1].start, box[0].stop, box[1].stop)
        for frame_index, frame in enumerate(labels)
        for label, box in enumerate(ndimage.find_objects(frame), start=1)
        if box is not None
    ]
    return np.array(rows, float).reshape(-1, 6)


def scale_tracks(tracks, scale):
    """Multiply the boxes of `tracks` by `scale`, which is (rows, columns)."""
    return tracks * (1, 1, *scale, *scale)


def compute_limb_accuracy(keypoints, labels):
    """Return the fraction of `LIMB_POINTS` whose label is their limb's, under the best assignment.

    `keypoints` is (frames, 17, 3), in the pixels of `labels`. Points that depend on an undetected
    keypoint (confidence 0) are excluded. Points on the background or outside the frame are errors.
    """
    counts = np.zeros((LIMB_COUNT, int(labels.max()) + 1))
    for limb, keypoint_indices in LIMB_POINTS:
        frame_indices = np.flatnonzero((keypoints[:, keypoint_indices, 2] > 0).all(axis=1))
        points = np.rint(keypoints[frame_indices][:, keypoint_indices, :2].mean(axis=1))
        point_labels = ndimage.map_coordinates(labels, [frame_indices, *points.T], order=0)
        np.add.at(counts[limb], point_labels, 1)
    layer_counts = counts[:, 1:]
    correct_count = layer_counts[linear_sum_assignment(layer_counts, maximize=True)].sum()
    return float(correct_count / counts.sum())


def count_shoulders_and_hips(keypoints, joint_paths):
    """Count the shoulders and hips, of 4, with a joint within `MAX_JOINT_DISTANCE` at the median.

    `keypoints` is (frames, 17, 3), and `joint_paths` is (joints, frames, 2) in the same pixels.
    Only frames in which all four keypoints are detected count. A NaN position is infinitely far.
    """
    is_detected = (keypoints[:, SHOULDERS + HIPS, 2] > 0).all(axis=1)
    points = keypoints[is_detected, :, :2]
    torso_lengths = np.linalg.norm(points[:, SHOULDERS].mean(1) - points[:, HIPS].mean(1), axis=1)
    paths = np.reshape(joint_paths, (-1, len(keypoints), 1, 2))[:, is_detected]
    distances = np.linalg.norm(paths - points[:, SHOULDERS + HIPS], axis=3) / torso_lengths[:, None]
    medians = np.median(np.where(np.isnan(distances), np.inf, distances), axis=1)
    return int((medians <= MAX_JOINT_DISTANCE).any(axis=0).sum())


def subtract_median(frames):
    """Return the absolute difference of `frames` from their median, maximised over channels."""
    differences = np.abs(frames - np.median(frames, axis=0))
    return differences.max(axis=3) if frames.ndim == 4 else differences


def detect_blobs(differences, threshold, closing_size, min_area):
    """Return, for each frame, the boxes (n, 4) of the components of `differences > threshold`.

    The mask gets a 3 x 3 median filter, then a closing with a square of side `closing_size`.
    Components need `min_area` pixels.
    """
    kernel, detections = np.ones((closing_size, closing_size), np.uint8), []
    for difference in differences:
        mask = cv2.medianBlur(np.uint8(difference > threshold), 3)
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, kernel)
        statistics = cv2.connectedComponentsWithStats(mask)[2][1:]
        left, top, width, height, _ = statistics[statistics[:, cv2.CC_STAT_AREA] >= min_area].T
        detections.append(np.column_stack([top, left, top + height, left + width]))
    return detections


def link_blobs(detections, max_distance, max_age):
    """Link `detections` into a table of tracks, by Hungarian matching of their centres.

    A detection continues a track that was seen at most `max_age` frames earlier, if it is within
    `max_distance` of its constant-velocity prediction. Otherwise it starts a new track.
    """
    capacity = sum(map(len, detections))
    last_centres, velocities = np.zeros((2, capacity, 2))
    last_frames = np.zeros(capacity, int)
    track_count, rows = 0, []
    for frame_index, boxes in enumerate(detections):
        centres = compute_centres(boxes)
        active_ids = np.flatnonzero(frame_index - last_frames[:track_count] <= max_age)
        ages = frame_index - last_frames[active_ids, None]
        predictions = last_centres[active_ids] + ages * velocities[active_ids]
        distances = cdist(centres, predictions)
        # Clipping stops a pair outside the gate from influencing the other assignments.
        box_indices, active_indices = linear_sum_assignment(distances.clip(max=max_distance + 1))
        in_gate = distances[box_indices, active_indices] <= max_distance
        box_indices, active_indices = box_indices[in_gate], active_indices[in_gate]
        residuals = centres[box_indices] - predictions[active_indices]
        velocities[active_ids[active_indices]] += VELOCITY_GAIN * residuals / ages[active_indices]
        ids = np.full(len(boxes), -1)
        ids[box_indices] = active_ids[active_indices]
        new_count = np.count_nonzero(ids < 0)
        ids[ids < 0] = track_count + np.arange(new_count)
        track_count += new_count
        last_centres[ids], last_frames[ids] = centres, frame_index
        rows.append(np.column_stack([np.full(len(boxes), frame_index), ids, boxes]))
    return np.vstack(rows).astype(float)


def expand_grid(grid):
    """List the keyword arguments in the Cartesian product of `grid`."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def tune_blob_tracker(clip_directories, match_boxes):
    """Return the (detector, linker) options with the best mean IDF1 on `clip_directories`."""
    detector_grid, linker_grid = expand_grid(DETECTOR_GRID), expand_grid(LINKER_GRID)
    totals = np.zeros((len(detector_grid), len(linker_grid)))
    for directory in clip_directories:
        frames, scale = load_clip(directory)
        differences, true_tracks = subtract_median(frames), load_true_tracks(directory)
        for row, detector_options in enumerate(detector_grid):
            detections = detect_blobs(differences, **detector_options)
            for column, linker_options in enumerate(linker_grid):
                tracks = scale_tracks(link_blobs(detections, **linker_options), scale)
                totals[row, column] += compute_idf1(true_tracks, tracks, match_boxes)
    row, column = np.unravel_index(totals.argmax(), totals.shape)
    return detector_grid[row], linker_grid[column]


def restore_tracks(tracks, variant, shape):
    """Map `tracks` found in `variant` of a clip of `shape` back to the original clip."""
    tracks = tracks.copy()
    if variant == "mirrored":
        tracks[:, [3, 5]] = shape[2] - tracks[:, [5, 3]]
    elif variant == "reversed":
        tracks[:, 0] = shape[0] - 1 - tracks[:, 0]
    return tracks


def restore_path(path, variant, shape):
    """Map a (frames, 2) `path` found in `variant` of a clip of `shape` back to the original."""
    if variant == "mirrored":
        return (0, shape[2] - 1) + path * (1, -1)
    return path[::-1] if variant == "reversed" else path


def load_clip(directory):
    """Return the frames in `directory`, resized, and the (row, column) input pixels per pixel."""
    frames = load_frames(directory / "img1", max_side=MAX_SIDE)
    with Image.open(natsorted((directory / "img1").glob("[!.]*"))[0]) as image:
        return frames, np.divide(image.size[::-1], frames.shape[1:3])


def load_true_tracks(directory):
    """Read gt/gt.txt in `directory` as a table of tracks, without the rows flagged as ignored."""
    rows = np.loadtxt(directory / "gt" / "gt.txt", delimiter=",", ndmin=2)
    if rows.shape[1] > 6:
        rows = rows[rows[:, 6] != 0]
    frame_indices, ids, left, top, width, height = (rows[:, :6] - (1, 0, 1, 1, 0, 0)).T
    return np.column_stack([frame_indices, ids, top, left, top + height, left + width])


def find_data(variable, *patterns):
    """Return the paths that match each of `patterns` in the directory that `variable` names."""
    if not os.environ.get(variable):
        print(f"\nSkipped {variable}: set its directory, as in make bench {variable}=directory.")
        return [[] for _ in patterns]
    root = Path(os.environ[variable]).expanduser()
    paths = [sorted(root.glob(pattern)) for pattern in patterns]
    if not any(paths):
        raise SystemExit(f"{variable}={root} has no clips. Expected {' or '.join(patterns)} in it.")
    return paths


def fit_glomo(frames, **options):
    """Fit GLOMO's default with `options` to `frames`. Return the model and the seconds taken."""
    model = GLOMO(random_state=0, progress=False, **options)
    return model, measure_seconds(partial(model.fit, frames))


def report_identities():
    people, animals = find_data("TRACKS", "people/*/img1", "animals/*/img1")
    for title, paths, match_boxes in (
        (f"People: IDF1, boxes matched at IoU {MIN_IOU}", people, match_by_iou),
        ("Animals: IDF1, centres matched within half a side", animals, match_by_centre),
    ):
        if paths:
            compare_trackers(title, [path.parent for path in paths], match_boxes)


def compare_trackers(title, clip_directories, match_boxes):
    """Print a table named `title` of both trackers' IDF1 on each variant of `clip_directories`."""
    detector_options, linker_options = tune_blob_tracker(clip_directories, match_boxes)
    print_header(title, "Clip", "Ours", "Blob tracker", "Layers", "True objects", "Seconds")
    rows = []
    for directory in clip_directories:
        (frames, scale), true_tracks = load_clip(directory), load_true_tracks(directory)
        for variant, index in VARIANTS.items():
            model, duration = fit_glomo(frames[index])
            detections = detect_blobs(subtract_median(frames[index]), **detector_options)
            scores = []
            for tracks in labels_to_tracks(model.labels_), link_blobs(detections, **linker_options):
                tracks = scale_tracks(restore_tracks(tracks, variant, frames.shape), scale)
                scores.append(compute_idf1(true_tracks, tracks, match_boxes))
            rows.append(scores)
            counts = len(model.layers_), len(np.unique(true_tracks[:, 1]))
            print_row(f"{directory.name}, {variant}", *scores, *counts, duration)
    print_summary_rows(rows, "", "", "")
    print(f"\nThe blob tracker, tuned on the original clips: {detector_options | linker_options}.")


def report_limbs():
    keypoint_paths, archive_paths = find_data("LIMBS", "*/keypoints.npy", "*.npz")
    if keypoint_paths:
        report_limb_accuracy(keypoint_paths)
    if archive_paths:
        report_part_counts(archive_paths)


def report_limb_accuracy(keypoint_paths):
    """Print the limb and joint scores of each variant of the clips beside `keypoint_paths`."""
    headings = "Limb accuracy", "Shoulders and hips, of 4", "Layers", "Joints", "Seconds"
    print_header("Limbs, against model-labelled keypoints", "Clip", *headings)
    rows = []
    for path in keypoint_paths:
        (frames, scale), keypoints = load_clip(path.parent), np.load(path).astype(float)
        keypoints[..., :2] = (keypoints[..., :2] + 0.5) / scale - 0.5
        for variant, index in VARIANTS.items():
            model, duration = fit_glomo(frames[index], rotation=True)
            joints = [restore_path(x.path, variant, frames.shape) for x in find_joints(model)]
            accuracy = compute_limb_accuracy(keypoints, model.labels_[index])
            rows.append([accuracy, count_shoulders_and_hips(keypoints, joints)])
            counts = len(model.layers_), len(joints)
            print_row(f"{path.parent.name}, {variant}", *rows[-1], *counts, duration)
    print_summary_rows(rows, "", "", "")


def report_part_counts(archive_paths):
    """Print the numbers of layers and joints in each variant of the clips in `archive_paths`."""
    print_header(
        "Jumping jacks: two arms need 3 layers and 2 joints", "Clip", "Layers", "Joints", "Seconds"
    )
    rows = []
    for path in archive_paths:
        with np.load(path) as archive:
            frames = archive["frames"]
        for variant, index in VARIANTS.items():
            model, duration = fit_glomo(frames[index], rotation=True)
            rows.append([len(model.layers_), len(find_joints(model))])
            print_row(f"{path.stem}, {variant}", *rows[-1], duration)
    print_summary_rows(rows, "")
