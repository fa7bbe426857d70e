"""Estimate an object's poses once its pixels are known, against one slowly changing template."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from tmgbook.imaging.alignment import align_template
from tmgbook.scene.config import CONFIG, Options
from tmgbook.scene.features import FrameSequence
from tmgbook.scene.objects.search import search_pose
from tmgbook.scene.objects.track import Track, create_track
from tmgbook.scene.objects.updates import update_template


@dataclass(frozen=True, eq=False)
class Trajectory:
    """What the stages before refinement know of a layer, besides its label."""

    poses: np.ndarray  # (T, 6), as in `imaging.alignment`, with the origin at (0, 0)
    times: np.ndarray  # the frames that it is in, even if hidden
    parent: int | None = None  # the label that a part hangs on; 0 is the background

    @classmethod
    def interpolate(
        cls, poses: np.ndarray, times: np.ndarray, count: int, parent: int | None = None
    ) -> Trajectory:
        """From `poses` at the sorted `times`, with poses interpolated for all `count` frames."""
        series = [np.interp(np.arange(count), times, values) for values in poses.T]
        return cls(np.transpose(series), times, parent)


def estimate_trajectory(
    frames: FrameSequence, foreground: np.ndarray, regions: np.ndarray, options: Options
) -> Trajectory:
    """Track boolean `regions` (T, H, W) outwards from the frame that shows the object best.

    The rest of the `foreground` may hide the object, so it counts neither for nor against a pose.
    """
    areas = np.count_nonzero(regions, axis=(1, 2))
    present = np.flatnonzero(areas)
    # A hidden object is sought for as long as the tracker lets it coast.
    distances = np.abs(np.arange(len(frames))[:, None] - present).min(axis=1)
    times = np.flatnonzero(distances <= CONFIG.max_track_age / 2)
    times = times[(times >= present[0] - 1) & (times <= present[-1] + 1) | (not options.ordered)]
    start = int(present[np.argmax([_rate_view(foreground[t], regions[t]) for t in present])])
    first = create_track(0, frames, start, regions[start])
    poses = {start: first.pose}
    for onwards in times[times > start], times[times < start][::-1]:
        track = first
        for time in onwards.tolist():
            track = _advance(track, frames, time, foreground[time], regions[time], options)
            poses[time] = track.pose
    known = np.array([pose for _, pose in sorted(poses.items())])
    return Trajectory.interpolate(known, times, len(frames))


def _rate_view(foreground: np.ndarray, region: np.ndarray) -> float:
    """The `region`'s area, discounted by the part of its outline that may be an occlusion."""
    padded = np.pad(region, 2).view(np.uint8)
    outline = cv2.dilate(padded, np.ones((5, 5), np.uint8)) > padded
    return region.sum() * (1 - np.pad(foreground, 2, constant_values=1)[outline].mean()) ** 4


def _advance(
    track: Track,
    frames: FrameSequence,
    time: int,
    foreground: np.ndarray,
    region: np.ndarray,
    options: Options,
) -> Track:
    """The `track` in frame `time`: search, align, and update the template."""
    predicted, owned = track.predict(), region.astype(np.float32)
    rendering, template = predicted.render(frames, time), track.template
    overlap = np.vdot(rendering.mask, owned[rendering.box]) if rendering else 0
    if overlap < min(float(owned.sum()), template.area) / 4:
        # The prediction has missed the region, as it does after a gap between linked tracks.
        centroid = np.argwhere(region).mean(axis=0)
        predicted = replace(track, pose=np.r_[centroid, track.pose[2:]], hit_count=1)
    own_colour = template.histogram.take(frames.bin_indices[time])
    rival_density = np.where(region, CONFIG.min_cover * own_colour, 2 * template.histogram.max())
    # The less of the object is visible, the more points it takes to sample enough of it.
    point_count = round(32 * np.clip(template.area / (owned.sum() + 1), 1, 8))
    if point_count > 64 or not options.rotation:  # leave small rotations to the aligner
        options = replace(options, angles=(0 if options.ordered else track.pose[2],))
    pose = search_pose(predicted, frames, time, foreground, rival_density, options, point_count)

    observed = frames.valid * (region | (foreground < 0.5))
    rendering = replace(track, pose=pose).render(frames, time)
    if not rendering or not region.any():
        return replace(track, pose=pose, miss_count=min(track.miss_count + 1, 4))
    box = rendering.box
    visibility = min(1, np.vdot(rendering.mask, owned[box]) / (template.area * np.exp(2 * pose[3])))
    stretch_sigma = 1e-6 if options.rotation else CONFIG.scale_sigma * visibility**2 + 1e-6
    sigmas = np.array([2, 2, 8, 2 * stretch_sigma, stretch_sigma, stretch_sigma])
    image = cv2.merge([cv2.extractChannel(frames.pixels[time], 0), owned, observed])
    values, weights = stack_for_alignment(template.appearance, template.mask)
    mean = np.r_[pose[:4], pose[4:] / 2]  # shrink the shear, or its errors would accumulate
    pose = align_template(values, weights, template.origin, image, pose, (mean, sigmas))

    step = (pose - predicted.pose)[:2] * max(2 * CONFIG.template_rate, 1 / predicted.hit_count)
    track = Track(0, template, pose, track.velocity + step * options.ordered, track.hit_count + 1)
    if rendering := track.render(frames, time):
        weight, box = np.float32(visibility**2), rendering.box
        maps = weight * owned[box], weight * observed[box]
        template = update_template(track, frames, time, rendering, *maps, CONFIG.template_rate / 2)
    return replace(track, template=template)


def stack_for_alignment(appearance: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and weights for `align_template`. The channels are brightness and the `mask`."""
    interior = cv2.erode(mask, np.ones((3, 3), np.uint8)) ** 2
    return np.dstack([appearance[..., 0], mask]), np.dstack([interior, np.ones_like(mask)])
