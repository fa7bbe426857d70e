"""Foreground accuracy on real video against OpenCV's subtractors, and that of a long clip.

The environment variables DAVIS and SBI name the data's directories:

    DAVIS/JPEGImages/480p/CLIP/*.jpg    DAVIS/Annotations/480p/CLIP/*.png
    SBI/CLIP/input/*                    SBI/CLIP/groundtruth/*.png

A clip has one mask for each frame. In sorted order, the clips at even indices are for tuning.
"""

import itertools
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from accuracy import run_subtractor
from natsort import natsorted
from PIL import Image
from tables import SUMMARY_STATISTICS, measure_seconds, print_header, print_row

from tmgbook import GLOMO, load_frames

MAX_SIDE = 320
FOREGROUND_VALUE, IGNORE_VALUE = 255, 170  # in SBI's masks
MEDIAN_SIZE = 5  # of the median filter on OpenCV's masks
THRESHOLDS = {"MOG2": (16, 36, 100), "KNN": (200, 800, 2000)}
LEARNING_RATES = (-1, 0.003)  # -1 is OpenCV's automatic rate
PASS_COUNT = 6  # of a clip that is played to and fro


def compute_mean_iou(predicted, truth):
    """Return DAVIS's J of masks `predicted` against `truth`, without the first and last frames.

    A frame in which both are empty scores 1.
    """
    predicted, truth = predicted[1:-1], truth[1:-1] > 0
    intersection, union = (predicted & truth).sum(axis=(1, 2)), (predicted | truth).sum(axis=(1, 2))
    return float(np.mean(np.where(union > 0, intersection / np.maximum(union, 1), 1)))


def compute_f_measure(predicted, truth):
    """Return the F-measure of masks `predicted` against `truth`, over a clip's evaluated pixels."""
    predicted, truth = predicted & (truth != IGNORE_VALUE), truth == FOREGROUND_VALUE
    total = predicted.sum() + truth.sum()
    return float(2 * (predicted & truth).sum() / total) if total else 1.0


# For each data set: its metric, and the directories of a clip's frames and of its masks.
LAYOUTS = {
    "DAVIS": (compute_mean_iou, "JPEGImages/480p/{}", "Annotations/480p/{}"),
    "SBI": (compute_f_measure, "{}/input", "{}/groundtruth"),
}


@dataclass(frozen=True)
class Clip:
    name: str
    data_set: str
    root: Path

    def load(self):
        """Return the frames, and a function that scores label maps of their size."""
        compute_metric, *patterns = LAYOUTS[self.data_set]
        frame_directory, mask_directory = (self.root / x.format(self.name) for x in patterns)
        frames = load_frames(frame_directory, max_side=MAX_SIDE)
        files = natsorted(mask_directory.glob("*.png"))
        if len(files) != len(frames):
            raise SystemExit(f"{mask_directory} has {len(files)} masks for {len(frames)} frames.")
        truth = np.array([Image.open(file).convert("L") for file in files])

        def score_labels(labels):
            size = truth.shape[2], truth.shape[1]
            predicted = [cv2.resize(np.float32(frame > 0), size) > 0.5 for frame in labels]
            return compute_metric(np.array(predicted), truth)

        return frames, score_labels


def find_clips(data_set):
    """Return the tuning and held-out clips of `data_set`, or {} if its variable is unset."""
    if not os.environ.get(data_set):
        print(f"\nSkipped {data_set}: set its directory, as in make bench {data_set}=directory.")
        return {}
    root, pattern = Path(os.environ[data_set]).expanduser(), LAYOUTS[data_set][1]
    depth = pattern.split("/").index("{}")
    directories = [path for path in root.glob(pattern.format("*")) if path.is_dir()]
    names = sorted(directory.relative_to(root).parts[depth] for directory in directories)
    if not names:
        raise SystemExit(
            f"{data_set}={root} has no clips. Expected {pattern.format('CLIP')} in it."
        )
    clips = [Clip(name, data_set, root) for name in names]
    splits = {"tuning": clips[::2], "held-out": clips[1::2]}
    return {split: subset for split, subset in splits.items() if subset}


def tune_subtractors(clips):
    """Return each OpenCV subtractor's best (threshold, learning rate) on `clips`."""
    totals = {
        kind: dict.fromkeys(itertools.product(thresholds, LEARNING_RATES), 0.0)
        for kind, thresholds in THRESHOLDS.items()
    }
    for clip in clips:
        frames, score_labels = clip.load()
        for kind, grid in totals.items():
            for options in grid:
                grid[options] += score_labels(subtract_background(frames, kind, options))
    best = {kind: max(grid, key=grid.get) for kind, grid in totals.items()}
    return best | ({"GSOC": (None, -1)} if hasattr(cv2, "bgsegm") else {})


def subtract_background(frames, kind, options):
    return run_subtractor(frames, kind, *options, MEDIAN_SIZE, shadows=True)


def compare_with_subtractors(data_set, title):
    if not (splits := find_clips(data_set)):
        return
    baselines = tune_subtractors(splits["tuning"])
    for split, clips in splits.items():
        print_header(
            f"{title}: {split} clips",
            "Clip",
            "Ours",
            "Layers",
            "Frames per second",
            "Time over DIS",
            *baselines,
        )
        rows = []
        for clip in clips:
            (frames, score_labels), glomo = clip.load(), GLOMO(progress=False)
            seconds = measure_seconds(partial(glomo.fit, frames))
            speeds = len(frames) / seconds, seconds / measure_flow_seconds(frames)
            baseline_scores = [
                score_labels(subtract_background(frames, *baseline))
                for baseline in baselines.items()
            ]
            rows.append(
                [score_labels(glomo.labels_), len(glomo.layers_), *speeds, *baseline_scores]
            )
            print_row(clip.name, *rows[-1])
        for name, statistic in SUMMARY_STATISTICS.items():
            glomo_score, _, *other_columns = statistic(rows, axis=0)
            print_row(f"**{name}**", glomo_score, "", *other_columns)
    descriptions = [f"{kind} {baselines[kind]}" for kind in THRESHOLDS]
    print(f"\nThreshold and learning rate, chosen on the tuning clips: {', '.join(descriptions)}.")


def report_davis():
    compare_with_subtractors("DAVIS", "DAVIS 2016, J")


def report_sbi():
    compare_with_subtractors("SBI", "Still cameras, F")


def measure_flow_seconds(frames):
    """Return the seconds of OpenCV's DIS flow, with its medium preset, both ways on `frames`."""
    greys = np.uint8(255 * frames.reshape(*frames.shape[:3], -1).mean(axis=3))
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)

    def compute_flows():
        for first, second in itertools.pairwise(greys):
            solver.calc(first, second, None)
            solver.calc(second, first, None)

    return measure_seconds(compute_flows)


def report_length_scaling():
    """Play three clips to and fro, and score each pass through them."""
    clips = find_clips("DAVIS").get("held-out", [])[:3]
    if not clips:
        return
    print_header(
        f"{PASS_COUNT} passes through a clip",
        "Clip",
        "J, one pass",
        "J, all passes",
        "J, worst pass",
        "Seconds, one pass",
        "Seconds, all passes",
    )
    for clip in clips:
        (frames, score_labels), glomo = clip.load(), GLOMO(progress=False)
        short_seconds = measure_seconds(partial(glomo.fit, frames))
        short_score, steps = score_labels(glomo.labels_), [1, -1] * (PASS_COUNT // 2)
        long_seconds = measure_seconds(
            partial(glomo.fit, np.vstack([frames[::step] for step in steps]))
        )
        passes = zip(np.split(glomo.labels_, PASS_COUNT), steps, strict=True)
        scores = [score_labels(labels[::step]) for labels, step in passes]
        print_row(clip.name, short_score, np.mean(scores), min(scores), short_seconds, long_seconds)
