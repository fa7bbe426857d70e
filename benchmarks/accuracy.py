"""GLOMO's accuracy on generated scenes that no default was tuned on."""

import itertools
from functools import partial

import cv2
import numpy as np
from tables import SEEDS, format_median_and_worst, measure_seconds, print_header, print_row

from tmgbook import GLOMO, datasets, metrics


def run_subtractor(frames, kind, threshold, learning_rate, median_size, shadows=False):
    """Return the foreground masks of OpenCV's subtractor `kind`, on its second pass over `frames`.

    `threshold` and `learning_rate` are its own parameters, and `median_size` is the side of a
    median filter on the masks. With `shadows`, it detects shadows, which count as background.
    """
    frames = np.uint8(255 * frames + 0.5)
    if kind == "GSOC":
        model = cv2.bgsegm.createBackgroundSubtractorGSOC()
    else:
        model = getattr(cv2, f"createBackgroundSubtractor{kind}")(len(frames), threshold, shadows)
    for frame in frames:
        model.apply(frame, learningRate=learning_rate)
    masks = [model.apply(frame, learningRate=learning_rate) for frame in frames]
    return np.array([cv2.medianBlur(np.uint8(mask == 255), median_size) for mask in masks])


def score_subtractor(scene, *options):
    return compute_foreground_iou(scene, run_subtractor(scene.frames, *options))


def compute_foreground_iou(scene, labels):
    """Return the IoU of all of `labels` against all the objects of `scene`."""
    return metrics.match_layers(np.sign(scene.labels), np.sign(labels))[1][0]


def report_segmentation():
    print_header("Missed IoU, all objects merged: median (worst)", "Camera", "Ours", "MOG2", "KNN")
    for pan in 0, 1.5:
        tuning_scenes = [datasets.make_crossing(pan=pan, random_state=seed) for seed in range(2)]
        scenes = [datasets.make_crossing(pan=pan, random_state=seed) for seed in SEEDS]
        scores = [[compute_foreground_iou(x, GLOMO().fit(x.frames).labels_) for x in scenes]]
        for kind, thresholds in ("MOG2", (4, 9, 16, 36)), ("KNN", (50, 100, 200, 800)):
            grid = itertools.product([kind], thresholds, (-1, 0.003, 0.03), (5, 9, 15))
            best_options = max(
                grid, key=lambda options: sum(score_subtractor(s, *options) for s in tuning_scenes)
            )
            scores.append([score_subtractor(scene, *best_options) for scene in scenes])
        print_row(
            "panning" if pan else "still",
            *(format_median_and_worst(1 - np.array(s), np.max) for s in scores),
        )


def report_layer_accuracy():
    print_header(
        "Layers on 10 scenes: median (worst)",
        "Scenes",
        "Correct count",
        "Minimum IoU",
        "Pose error, px",
        "Angle error, °",
        "Seconds",
    )
    crossing, exhaustive = datasets.make_crossing, {"search": "exhaustive"}
    cases = [(f"Crossing, {story}", crossing, {"story": story}, {}) for story in datasets.STORIES]
    cases += [
        ("Crossing, panning", crossing, {"pan": 1.5}, {}),
        ("Crossing, three figures", crossing, {"n_objects": 3}, {}),
        ("Crossing, colour, 20% drift", crossing, {"colour": True, "drift": 0.2}, {}),
        ("Crossing, the paper's algorithm", crossing, {}, {"refine": False}),
        ("Crossing, shuffled", crossing, {}, exhaustive),
        ("Crossing, panning, shuffled", crossing, {"pan": 1.5}, exhaustive),
        ("Hand-held, two walkers", datasets.make_handheld, {"n_objects": 2}, {}),
        ("Hand-held, a shadow", datasets.make_handheld, {"shadows": True}, {}),
        ("Twelve beetles", datasets.make_swarm, {}, {}),
        ("Walker, one view", datasets.make_walker, {}, {}),
        ("Walker, four views", datasets.make_walker, {}, {"n_views": 4}),
        ("Body", datasets.make_body, {}, {"rotation": True}),
        (
            "Body, shuffled (2 scenes)",
            datasets.make_body,
            {},
            {"rotation": True} | exhaustive,
        ),
    ]
    for name, make_scene, scene_options, model_options in cases:
        results = []
        for seed in SEEDS[: 2 if "2 scenes" in name else None]:
            scene = make_scene(random_state=seed, **scene_options)
            glomo = GLOMO(random_state=0, **model_options)
            order = np.arange(len(scene.frames))
            if "search" in model_options:
                np.random.default_rng(seed).shuffle(order)
            duration, truth = (
                measure_seconds(partial(glomo.fit, scene.frames[order])),
                scene.labels[order],
            )
            matches, iou = metrics.match_layers(truth, glomo.labels_)
            errors = [
                metrics.pose_errors(
                    scene.poses[k, order], glomo.layers_[m].poses, (truth == k + 1).sum((1, 2))
                )
                for k, m in enumerate(matches)
                if m >= 0
            ]
            is_count_correct = len(glomo.layers_) == len(iou)
            results.append((is_count_correct, iou.min(), *np.max(errors, 0), duration))
        correct, iou, position_errors, angle_errors, durations = np.transpose(results)
        angle_cell = (
            format_median_and_worst(angle_errors, np.max) if "rotation" in model_options else ""
        )
        print_row(
            name,
            f"{correct.sum():.0f} of {len(correct)}",
            format_median_and_worst(iou),
            format_median_and_worst(position_errors, np.max),
            angle_cell,
            float(np.median(durations)),
        )
