"""Join the fragments of an object that were tracked side by side, and discard specks."""

from collections import defaultdict
from collections.abc import Container

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.imaging.boxes import pad_box
from tmgbook.scene.config import CONFIG

type Contacts = dict[frozenset[int], set[int]]  # for a pair of labels, the frames where they touch


def count_areas(labels: np.ndarray) -> np.ndarray:
    """The area of each of the `labels` (T, H, W) in each frame, as (labels, T)."""
    label_count = int(labels.max()) + 1
    return np.array([np.bincount(x.ravel(), minlength=label_count) for x in labels], float).T


def remove_specks(image: np.ndarray, exempt: Container[int] = ()) -> None:
    """Clear, in place, the components of a label that are under a tenth of its largest."""
    for label, box in enumerate(ndimage.find_objects(image), start=1):
        if box and label not in exempt:
            _, components, stats, _ = cv2.connectedComponentsWithStats(
                np.uint8(image[box] == label)
            )
            areas = stats[:, cv2.CC_STAT_AREA]
            image[box][(components > 0) & (areas < areas[1:].max() / 10)[components]] = 0


def merge_fragments(labels: np.ndarray, min_count: int) -> np.ndarray:
    """A map from each of the `labels` (T, H, W) to that of its object, or to 0.

    A track that is never apart from another is part of the same object. One that always touches
    something larger, but not the same thing, is discarded. Merging leaves `min_count` objects.
    """
    areas = count_areas(labels)
    contacts, mapping = _find_contacts(labels, areas), np.arange(len(areas), dtype=labels.dtype)

    def measure_separation(pair: frozenset[int]) -> float:
        """The smaller track's fraction of time apart, discounted if it is much the smaller."""
        small, large = sorted((areas[label] for label in pair), key=np.sum)
        weights = np.minimum(small, large + small / 3)  # time without the other counts a little
        apart_fraction = 1 - weights[list(contacts[pair])].sum() / weights.sum()
        return apart_fraction * np.clip(2 * (small.max() / large.max()) ** 0.5, 1 / 6, 1)

    def count_objects() -> int:
        totals = areas[1:].sum(axis=1)
        return int(np.count_nonzero(totals > totals.max() / 10))

    while contacts:
        pair = min(contacts, key=measure_separation)
        if measure_separation(pair) > CONFIG.max_apart_fraction:
            break
        small, large = sorted(pair, key=lambda label: areas[label].sum())
        unmerged, contacts = contacts, defaultdict(set)
        del unmerged[pair]
        if count_objects() > min_count or areas[small].sum() < areas[large].sum() / 10:
            areas[large], areas[small] = areas[large] + areas[small], 0
            mapping[mapping == small] = large
        for key, times in unmerged.items():
            contacts[frozenset(mapping[list(key)].tolist())] |= times

    is_dependent = np.zeros(areas.shape, bool)
    for pair, times in contacts.items():
        is_dependent[min(pair, key=lambda label: areas[label].sum()), list(times)] = True
    is_kept = (areas * ~is_dependent).sum(axis=1) > CONFIG.max_apart_fraction * areas.sum(axis=1)
    return mapping * is_kept[mapping]


def _find_contacts(labels: np.ndarray, areas: np.ndarray) -> Contacts:
    """A gap may be taller than it is wide: things stand beside one another, and not on top."""
    contacts: Contacts = defaultdict(set)
    for time, image in enumerate(labels):
        for label, box in enumerate(ndimage.find_objects(image), start=1):
            if box:
                gap = CONFIG.outline_radius * areas[label, time] ** 0.5
                rows, columns = 1 + round(gap), 1 + round(gap / 4)
                crop = image[pad_box(box, rows, image.shape)]
                kernel = np.ones((2 * rows + 1, 2 * columns + 1), np.uint8)
                touched = np.unique(crop[cv2.dilate(np.uint8(crop == label), kernel) > 0])
                for other in set(touched.tolist()) - {0, label}:
                    contacts[frozenset((label, other))].add(time)
    return contacts
