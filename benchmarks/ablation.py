"""Score GLOMO's default with each mechanism removed, and with each constant halved and doubled.

Every row refits a panel of real clips, so the panel is small: the first `FRAME_COUNT` frames of the
shortest clip of each kind in DAVIS, TRACKS and LIMBS, and one generated crossing.
"""

from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from unittest.mock import patch

import footage
import identities
import numpy as np
from joblib import parallel_config
from tables import print_header, print_row

from tmgbook import GLOMO, datasets, metrics
from tmgbook.scene.config import CONFIG

FRAME_COUNT = 50


def override_config(**values):
    """Return a context manager in which `CONFIG` has these `values`."""
    return patch.dict(vars(CONFIG), values)


def replace_function(path, replacement):
    """Return a context manager that replaces the function at `path` in `tmgbook.scene`."""
    return patch(f"tmgbook.scene.{path}", replacement)


def keep_labels(labels):
    return np.arange(int(labels.max()) + 1, dtype=labels.dtype)


ABLATIONS = {
    "nothing": nullcontext(),
    "the running average": override_config(drift_penalty=1e3, moving_drift_penalty=1e3),
    "shadows": override_config(shadow_depth=0),
    "the evidence of the flow": override_config(flow_weight=0),
    "the Potts prior": override_config(potts_weight=0),
    "the motion prior": override_config(motion_weight=0),
    "the test for redundant tracks": override_config(min_track_gain=0),
    "seeding the backward sweep": replace_function(
        "objects.identities._collect_seeds", lambda *_: {}
    ),
    "merging fragments": replace_function(
        "objects.identities.merge_fragments", lambda labels, _: keep_labels(labels)
    ),
    "linking": replace_function(
        "objects.identities.link_tracklets", lambda *arguments: np.arange(arguments[-1] + 1)
    ),
    "the chain on a limb's angle": replace_function(
        "parts.limbs.decode_viterbi",
        lambda scores, _: (
            scores[..., scores.max(axis=1).sum(axis=0).argmax()].argmax(axis=1),
            scores.max(axis=1).sum(axis=0),
        ),
    ),
    "relearning rigid masks": replace_function(
        "refinement.em.refine_masks", lambda _, sprites: sprites
    ),
    "matting": replace_function("export.estimate_alpha", lambda layer, *_: layer),
}


def fit_labels(frames, **options):
    return GLOMO(random_state=0, progress=False, **options).fit(frames).labels_


def score_identities(directory, match_boxes):
    (frames, scale), truth = identities.load_clip(directory), identities.load_true_tracks(directory)
    tracks = identities.labels_to_tracks(fit_labels(frames[:FRAME_COUNT]))
    truth = truth[truth[:, 0] < FRAME_COUNT]
    return identities.compute_idf1(truth, identities.scale_tracks(tracks, scale), match_boxes)


def score_limbs(directory):
    (frames, scale), keypoints = (
        identities.load_clip(directory),
        np.load(directory / "keypoints.npy"),
    )
    keypoints = keypoints[:FRAME_COUNT].astype(float)
    keypoints[..., :2] = (keypoints[..., :2] + 0.5) / scale - 0.5
    labels = fit_labels(frames[:FRAME_COUNT], rotation=True)
    return identities.compute_limb_accuracy(keypoints, labels)


def score_foreground(clip):
    frames, score_labels = clip.load()
    return score_labels(fit_labels(frames))


def score_crossing():
    scene = datasets.make_crossing(count=36, scale=0.6, random_state=4000)
    return float(metrics.match_layers(scene.labels, fit_labels(scene.frames))[1].min())


def find_shortest(paths):
    """Return the clip directory with the fewest frames, among the parents of `paths`."""
    return min((path.parent for path in paths), key=lambda x: len(list((x / "img1").iterdir())))


def build_panel():
    """Return a function that fits and scores each clip of the panel, by its column's heading."""
    panel = {}
    if clips := footage.find_clips("DAVIS").get("tuning"):
        clip = min(clips, key=lambda clip: len(clip.load()[0]))
        panel[f"J, {clip.name}"] = partial(score_foreground, clip)
    kinds = identities.find_data("TRACKS", "people/*/img1", "animals/*/img1")
    matchers = identities.match_by_iou, identities.match_by_centre
    for paths, match_boxes in zip(kinds, matchers, strict=True):
        if paths:
            directory = find_shortest(paths)
            panel[f"IDF1, {directory.name}"] = partial(score_identities, directory, match_boxes)
    if paths := identities.find_data("LIMBS", "*/keypoints.npy")[0]:
        panel[f"Limbs, {find_shortest(paths).name}"] = partial(score_limbs, find_shortest(paths))
    return panel | {"IoU, a generated crossing": score_crossing}


def print_variants(title, heading, variants):
    """Print the panel's scores under each of `variants`, a dictionary of context managers."""
    panel = build_panel()
    print_header(title, heading, *panel)
    for name, variant in variants.items():
        with variant, parallel_config(backend="sequential"):  # a worker would not see the variant
            print_row(name, *(score() for score in panel.values()))


def report_ablation():
    print_variants("The scores without each mechanism", "Without", ABLATIONS)


def report_sensitivity():
    variants = {"defaults": nullcontext()}
    for field in fields(CONFIG):
        for factor in 0.5, 2:
            value = field.type(factor * field.default)
            variants[f"{field.name} = {value:g}"] = override_config(**{field.name: value})
    print_variants("The scores with each constant halved and doubled", "Constant", variants)
