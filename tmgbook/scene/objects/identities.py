"""Label the objects: sweep forwards and backwards, and join the fragments after each sweep."""

from collections import defaultdict
from dataclasses import replace
from functools import reduce

import cv2
import numpy as np

from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.objects.fragments import count_areas, merge_fragments, remove_specks
from tmgbook.scene.objects.linking import link_tracklets
from tmgbook.scene.objects.track import Track
from tmgbook.scene.objects.tracking import History, Sweep
from tmgbook.scene.objects.updates import merge_tracks


def track_objects(frames: FrameSequence, foreground: np.ndarray, options: Options) -> np.ndarray:
    """Labels (T, H, W) that give each object in the `foreground` its own number.

    The backward sweep starts each object where the forward one last saw it. So two objects that
    are ever apart stay two, also in the frames before they separate.
    """
    times, seeds = list(range(len(frames))), dict[int, list[Track]]()
    if not options.ordered:  # start where the objects are most apart
        times.sort(key=lambda time: -_measure_separation(foreground[time]))
    for _ in range(2):
        sweep = Sweep(frames, foreground, options)
        sweep.run(times, seeds)
        labels = sweep.labels
        for image in labels:
            remove_specks(image)
        hosts = merge_fragments(labels, 0 if options.rotation else options.n_objects or 0)
        if not options.ordered:
            return hosts[labels]
        labels = hosts.take(labels)
        getters = frames.pixels.__getitem__, labels.__getitem__
        mapping = link_tracklets(*getters, len(frames), len(hosts) - 1)
        lengths = np.count_nonzero(count_areas(mapping.take(labels)), axis=1)
        min_length = min(CONFIG.max_track_age, len(frames)) / 4
        mapping[np.isin(mapping, np.flatnonzero(lengths < min_length))] = 0
        if np.count_nonzero(lengths[1:] >= min_length) < 2:  # there are no two to tell apart
            break
        times, seeds = times[::-1], _collect_seeds(sweep.history, hosts, mapping)
    return mapping.take(labels)


def _measure_separation(foreground: np.ndarray) -> float:
    """The sum of the blobs' sides, which is higher for objects that are apart than in contact."""
    stats = cv2.connectedComponentsWithStats(np.uint8(foreground > 0.5))[2]
    areas = stats[1:, cv2.CC_STAT_AREA]
    return np.sqrt(areas[areas >= CONFIG.min_area]).sum()


def _collect_seeds(
    history: History, hosts: np.ndarray, mapping: np.ndarray
) -> dict[int, list[Track]]:
    """Each object's last state, joined with its fragments and reversed, by the time of it."""
    seeds = defaultdict(list)
    for label in history.keys() & set(hosts[mapping[hosts] > 0].tolist()):
        time, track = next(reversed(history[label].items()))
        fragments = [
            history[k].get(time) for k in np.flatnonzero(hosts == label).tolist() if k != label
        ]
        track = reduce(merge_tracks, filter(None, fragments), track)
        seeds[time].append(replace(track, label=int(mapping[label]), velocity=-track.velocity))
    return seeds
