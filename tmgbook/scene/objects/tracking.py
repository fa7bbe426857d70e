"""One sweep through the frames, which tracks all the objects together."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from math import dist

import cv2
import numpy as np

from tmgbook.imaging.filters import blur_image
from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.foreground.segmentation import fit_colour_layer
from tmgbook.scene.inference import normalize_terms
from tmgbook.scene.objects.search import search_pose
from tmgbook.scene.objects.track import Rendering, Track, create_track
from tmgbook.scene.objects.updates import split_template, update_template

type History = dict[int, dict[int, Track]]  # by label and then by time, where it was detected


class Sweep:
    """The state of a sweep: the live tracks, and the labels and history so far."""

    def __init__(self, frames: FrameSequence, foreground: np.ndarray, options: Options) -> None:
        self.frames, self.foreground, self.options = frames, foreground, options
        self.labels = np.zeros(foreground.shape, np.uint16)
        self.history: History = defaultdict(dict)
        # The density of foreground that no track explains
        self.novel_density = CONFIG.min_cover * fit_colour_layer(frames, foreground, 1).histogram

    def run(self, times: Sequence[int], seeds: dict[int, list[Track]]) -> None:
        """Visit the frames `times`. `seeds` are tracks from an earlier sweep, by starting time."""
        self.new_labels = count(
            1 + max((x.label for group in seeds.values() for x in group), default=0)
        )
        tracks: dict[int, Track] = {}
        detected: list[Track] = []  # in the frame before
        for time in times:
            tracks = {label: track.predict() for label, track in tracks.items()}
            for seed in seeds.get(time, []):
                if seed.label not in tracks or tracks[seed.label].miss_count:
                    tracks[seed.label] = seed
            q = self.foreground[time] * self.frames.valid
            located = self.locate_tracks(time, q, list(tracks.values()))
            self.assign_pixels(time, q, located)
            tracks = {x.label: x for x in self.update_tracks(time, q, tracks, located)}
            vanished = [x for x in detected if self.has_vanished(x, time)]
            tracks |= {x.label: x for x in self.start_tracks(time, q, vanished)}
            detected = [track for track in tracks.values() if not track.miss_count]
            for track in detected:
                self.history[track.label][time] = track

    def locate_tracks(
        self, time: int, q: np.ndarray, tracks: list[Track]
    ) -> dict[Track, Rendering]:
        """Search for each track in turn, with the others fixed. The result is front to back."""
        frames, novel = self.frames, self.novel_density.take(self.frames.bin_indices[time])
        predicted = {track: x for track in tracks if (x := track.render(frames, time))}
        total = novel.copy()  # the mixture's density
        for rendering in predicted.values() if self.options.ordered else ():
            total[rendering.box] += rendering.density
        located = {}
        for track in sorted(predicted, key=lambda track: -predicted[track].bottom):
            box, density = predicted[track].box, self.options.ordered * predicted[track].density
            total[box] = np.maximum(total[box] - density, novel[box])
            moved = replace(track, pose=search_pose(track, frames, time, q, total, self.options))
            if found := moved.render(frames, time):
                total[found.box] += found.density
                located[moved] = found

        def compute_gain(track: Track) -> float:
            """The log-likelihood that the track adds to the others, over what it adds alone."""
            x, weights = located[track], located[track].mask * q[located[track].box]
            rest = np.maximum(total[x.box] - x.density, novel[x.box])
            gains = [np.vdot(weights, np.log(1 + x.density / y)) for y in (rest, novel[x.box])]
            return gains[0] / (gains[1] + 1)

        # A track that adds little is hidden, or duplicates another. It gets no pixels.
        for track in sorted(located, key=compute_gain):
            if compute_gain(track) < CONFIG.min_track_gain:
                total[located[track].box] -= located[track].density
                located[track] = replace(located[track], is_detected=False)
        return located

    def assign_pixels(self, time: int, q: np.ndarray, located: dict[Track, Rendering]) -> None:
        """Label each foreground pixel that lies near a detected track's mask."""
        image, uncovered, terms, boxes = self.labels[time], np.ones_like(q), {}, {}
        for track, rendering in located.items():
            if rendering.is_detected:
                box = boxes[track.label] = rendering.box
                support = blur_image(rendering.mask, track.template.support_sigma)
                by_colour = support * track.template.histogram.take(
                    self.frames.bin_indices[time][box]
                )
                density = rendering.density + CONFIG.support_weight * by_colour
                terms[track.label] = uncovered[box] * density * (support > CONFIG.min_cover / 4)
                uncovered[box] *= 1 - (1 - 2 * CONFIG.min_cover) * rendering.mask
        best = np.full_like(q, 1e-3)
        for label, fraction in normalize_terms(terms, boxes, q.shape).items():
            box = boxes[label]
            image[box][(fraction > best[box]) & (q[box] > 0.5)] = label
            np.maximum(best[box], fraction, out=best[box])

    def update_tracks(
        self, time: int, q: np.ndarray, predicted: dict[int, Track], located: dict[Track, Rendering]
    ) -> Iterator[Track]:
        """Yield the tracks that go on: updated, split, or coasting if they are not detected."""
        for track, rendering in located.items():
            box, mask = rendering.box, rendering.mask
            owned = self.labels[time][box] == track.label
            visibility = min(1, np.vdot(owned, mask) / (np.vdot(mask, mask) + 1))
            if visibility < CONFIG.min_cover or owned.sum() < CONFIG.min_area / 4:
                self.labels[time][box][owned] = 0
                is_recent = track.miss_count < min(CONFIG.max_track_age, track.hit_count)
                if not self.options.ordered:
                    yield replace(predicted[track.label], miss_count=1)
                elif is_recent and mask.sum() > track.template.area / 2:
                    yield replace(track, miss_count=track.miss_count + 1)
                continue
            # A template learns little while another object overlaps it, so that neither erodes.
            observed = self.frames.valid[box] * (owned | (q[box] < 0.5))
            weight = np.float32(np.vdot(observed, mask) / mask.sum()) ** 4
            maps = weight * owned, weight * observed
            template = update_template(
                track, self.frames, time, rendering, *maps, CONFIG.template_rate
            )
            rate = max(2 * CONFIG.template_rate * visibility, 1 / track.hit_count) / (
                1 + track.miss_count
            )
            innovation = (track.pose - predicted[track.label].pose)[:2]
            velocity = track.velocity + self.options.ordered * rate * innovation
            largest, *others = split_template(template)
            yield Track(track.label, largest, track.pose, velocity, track.hit_count + 1)
            yield from (Track(next(self.new_labels), x, track.pose, velocity, 3) for x in others)

    def has_vanished(self, track: Track, time: int) -> bool:
        """Whether frame `time` lacks `track`, though nothing hides the pose that it last had."""
        if (self.labels[time] == track.label).any() or not (x := track.render(self.frames, time)):
            return False
        uncovered = np.vdot(x.mask, 1 - self.foreground[time][x.box])
        return bool(uncovered > track.template.area * 3 / 4)

    def start_tracks(self, time: int, q: np.ndarray, vanished: list[Track]) -> Iterator[Track]:
        """Yield a track for each unlabelled blob, unless it is a small piece of a neighbour.

        A blob that looks like one of the `vanished` tracks is that object, which has jumped.
        """
        image = self.labels[time]
        _, blobs, stats, _ = cv2.connectedComponentsWithStats(np.uint8((q > 0.5) & (image == 0)))
        areas, neighbours = np.bincount(image.ravel()), cv2.dilate(image, np.ones((3, 3), np.uint8))
        for blob in np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] >= CONFIG.min_area) + 1:
            region = blobs == blob
            label = int(neighbours[region].max())
            if not label or region.sum() > CONFIG.min_birth_ratio * areas[label]:
                track = create_track(0, self.frames, time, region)
                similar = [x for x in vanished if x.template.resembles(track.template)]
                if similar:
                    vanished.remove(
                        old := min(similar, key=lambda x: dist(x.pose[:2], track.pose[:2]))
                    )
                label = old.label if similar else next(self.new_labels)
                yield replace(track, label=label)
            image[region] = label
