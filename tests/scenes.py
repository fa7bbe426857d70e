"""Seeded crowds and puppets with ground truth, for tests and benchmarks. Frames are in colour."""

import colorsys
from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage

from tmgbook.checks import check_count
from tmgbook.datasets import Scene
from tmgbook.datasets.rendering import Animation, render_scene
from tmgbook.datasets.scenes import compute_limb_angles
from tmgbook.datasets.sprites import Person, Sprite

CROWD_SHAPE, PUPPET_SHAPE = (120, 240), (140, 180)
NOISE = 0.015
PERSON_BOX = (56, 30)  # (height, width) in pixels: an upper bound for a walking person
MIN_ISOLATED_FRAMES = 5
MAX_ATTEMPTS = 10_000


class JointedPerson(Person):
    """A `Person` that also draws a torso and limb segments of any proportions."""

    def draw_custom_torso(self, half_width: float, length: float) -> Sprite:
        """Draw a head and a torso of `half_width` and `length`. The origin is the neck's base."""
        self.reset_canvas(-24, -26, 24, 58)
        right_side = np.array([(0.4, 0), (0.9, 0.05), (1, 0.25), (0.9, 0.6), (0.9, 0.97)])
        outline = np.vstack([right_side, right_side[::-1] * (-1, 1)])
        self.fill_spline(outline * (half_width, length))
        self.stroke_path([0, -5, 0, 0.5], [2.8, 3], 0.88 * self.skin)
        self.draw_head(0.52)
        return self.to_sprite()

    def draw_segment(self, length: float, radius: float, colour: np.ndarray | None) -> Sprite:
        """Draw a limb of `length` and `radius` that points down from the origin.

        `colour=None` selects the person's shirt pattern.
        """
        self.reset_canvas(-8, -8, 8, 58)
        self.stroke_path([0, 0, 0, length], [radius, 0.85 * radius], colour)
        return self.to_sprite()


def make_crowd(
    n_objects: int = 6, count: int = 60, pole: bool = False, random_state: int = 0
) -> Scene:
    """Generate people, 43 to 51 pixels tall, who walk past a static camera in 120 x 240 frames.

    Label 1 is the nearest person, who is also the lowest in the frame. People enter and leave only
    at the left and right edges; some are in view in the first or last frame. Each is fully in view
    and touches nobody in at least `MIN_ISOLATED_FRAMES` frames. A pose locates the neck's base.

    Args:
        n_objects: the number of people. Each has a different hue.
        count: the number of frames.
        pole: whether a static lamp post occludes the people. It is labelled background.
        random_state: the seed. The same seed gives the same people with and without `pole`.
    """
    check_count("n_objects", n_objects, 1)
    check_count("count", count, MIN_ISOLATED_FRAMES)
    rng = np.random.default_rng(random_state)
    nearness = (np.arange(n_objects)[::-1] + rng.uniform(0.2, 0.8, n_objects)) / n_objects
    sizes = 0.44 + 0.08 * nearness
    neck_rows = 64 + 52 * nearness - 82 * sizes
    columns = _sample_crowd_columns(neck_rows, count, rng)
    hues = (rng.permutation(n_objects) / n_objects + rng.random()) % 1

    animations = []
    for size, neck_row, path, hue in zip(sizes, neck_rows, columns, hues, strict=True):
        person = Person(rng, rng.choice(["stripes", "checks"]), size)
        person.shirt = np.array(colorsys.hsv_to_rgb(hue, 0.85, rng.uniform(0.5, 0.85)))
        period, facing = rng.integers(11, 16), 1 if path[-1] > path[0] else -1
        phases = 2 * np.pi * (np.arange(period) / period + rng.random())
        cycle = [person.draw_walker(compute_limb_angles(phase), facing) for phase in phases]
        phase_indices = np.arange(count) % period
        rows = neck_row - size * np.cos(2 * phases[phase_indices])
        poses = np.column_stack([rows, path, np.zeros(count)])
        animations.append(Animation([cycle[index] for index in phase_indices], poses))

    render_seed = rng.integers(2**31)

    def render(animations: list[Animation], noise: float) -> Scene:
        return render_scene(
            animations, "sand", CROWD_SHAPE, 1, True, noise, np.random.default_rng(render_seed)
        )

    if not pole:
        return render(animations, NOISE)
    pole_sprite, pole_pose = _draw_pole(), (0, rng.uniform(0.35, 0.65) * CROWD_SHAPE[1], 0)
    scene = render(
        [Animation([pole_sprite] * count, np.tile(pole_pose, (count, 1))), *animations], NOISE
    )
    background = render([Animation([pole_sprite], np.array([pole_pose]))], 0).frames[0]
    labels = scene.labels.clip(min=1) - 1
    return replace(scene, labels=labels, poses=scene.poses[1:], background=background)


def _sample_crowd_columns(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample the (people, count) columns of people at `rows`, rejecting paths never isolated."""
    (box_height, box_width), frame_width = PERSON_BOX, CROWD_SHAPE[1]
    directions = rng.choice([-1, 1]) * (-1) ** np.arange(len(rows))
    rows_overlap = (np.abs(rows[:, None] - rows) < box_height) & ~np.eye(len(rows), dtype=bool)
    columns = np.empty((len(rows), count))
    rejected = np.ones(len(rows), bool)
    for _ in range(MAX_ATTEMPTS):
        for index in np.flatnonzero(rejected):
            velocity = directions[index] * rng.uniform(2.8, 4.4)
            centre_time = rng.uniform(0.1, 0.9) * count
            columns[index] = frame_width / 2 + velocity * (np.arange(count) - centre_time)
        overlaps = rows_overlap[..., None] & (np.abs(columns[:, None] - columns) < box_width)
        in_view = np.abs(columns - frame_width / 2) < (frame_width - box_width) / 2
        rejected = (in_view & ~overlaps.any(axis=1)).sum(axis=1) < MIN_ISOLATED_FRAMES
        if not rejected.any():
            return columns
    raise ValueError(
        f"Cannot isolate each of n_objects={len(rows)} people in count={count} frames."
    )


def _draw_pole() -> Sprite:
    """Draw a grey post, 8 pixels wide, that spans the frame. The origin is its top centre."""
    profile = np.array([0.16, 0.24, 0.33, 0.36, 0.31, 0.25, 0.19, 0.14], np.float32)
    pixels = np.ones((CROWD_SHAPE[0] + 2, len(profile), 4), np.float32)
    pixels[..., :3] = profile[:, None]
    return Sprite(np.pad(pixels, ((1, 1), (1, 1), (0, 0))), np.array([2, 4.5]), 1)


def get_puppet_parents(levels: int = 1, legs: bool = False) -> list[int | None]:
    """Return each part's parent index in `make_puppet(levels, legs)`; the torso's is None."""
    torso_index = 2 * (levels + legs)
    return [2, 3] * (levels - 1) + [torso_index] * 2 * (1 + legs) + [None]


def make_puppet(
    levels: int = 1, legs: bool = False, still: bool = False, count: int = 60, random_state: int = 0
) -> Scene:
    """Generate a torso with rigid swinging limbs, before a static wall in 140 x 180 frames.

    The parts, front to back, are the forearms (if `levels=2`), the arms, the legs (if `legs`) and
    the torso. In each pair the part on the left of the image is first. Part k has label k + 1, and
    `joints[k]` is the path of the joint between it and its parent (see `get_puppet_parents`). A
    limb's pose locates that joint, and its angle is 0 when it points down.

    Args:
        levels: 1 for one-piece arms, or 2 for forearms that swing on elbows.
        legs: whether two one-piece legs swing on the hips.
        still: whether the torso is at rest. Otherwise it translates and leans.
        count: the number of frames.
        random_state: the seed of the proportions, textures and motion.
    """
    if levels not in (1, 2):
        raise ValueError(f"levels must be 1 or 2; got levels={levels}.")
    check_count("count", count, 1)
    rng = np.random.default_rng(random_state)
    person = JointedPerson(rng, rng.choice(["stripes", "checks"]), 1)
    half_width, torso_length = rng.uniform(11, 17), rng.uniform(38, 50)
    arm_length, arm_radius = rng.uniform(36, 48), rng.uniform(3.5, 5.5)
    leg_length, leg_radius = rng.uniform(38, 46), rng.uniform(4.5, 6)
    sleeve_colour = [None, person.shirt, person.skin][rng.integers(3)]
    forearm_colour = [sleeve_colour, person.skin][rng.integers(2)]
    leg_colour = rng.uniform(0.2, 0.8, 3)

    def sample_oscillation(amplitude: float, min_period: float, max_period: float) -> np.ndarray:
        """Sum two sinusoids of unrelated periods, so that no two parts move in step."""
        periods = rng.uniform(min_period, max_period) * np.array([1, rng.uniform(0.55, 0.7)])
        cycles = np.arange(count)[:, None] / periods + rng.random(2)
        return amplitude * np.sin(2 * np.pi * cycles) @ (0.8, 0.2)

    def attach(
        parent: Animation, offset: complex, sprite: Sprite, degrees: np.ndarray
    ) -> Animation:
        """Hinge `sprite` at `offset` (row + i column) in `parent`, rotated by `degrees` to it."""
        rows, columns, parent_degrees = parent.poses.T
        joint = rows + 1j * columns + offset * np.exp(1j * np.radians(parent_degrees))
        poses = np.column_stack([joint.real, joint.imag, parent_degrees + degrees])
        return Animation([sprite] * count, poses)

    motion = np.column_stack([sample_oscillation(amplitude, 30, 60) for amplitude in (2, 14, 5)])
    torso_poses = np.array([38, PUPPET_SHAPE[1] / 2, 0]) + (0 if still else 1) * motion
    torso = Animation([person.draw_custom_torso(half_width, torso_length)] * count, torso_poses)
    segment_length = arm_length if levels == 1 else 0.6 * arm_length
    forearms, arms, leg_parts = [], [], []
    for side in (-1, 1):
        sprite = person.draw_segment(segment_length, arm_radius, sleeve_colour)
        degrees = side * rng.uniform(72, 85) + sample_oscillation(rng.uniform(40, 55), 20, 40)
        arms.append(attach(torso, complex(6, side * (half_width - 2)), sprite, degrees))
        if levels == 2:
            sprite = person.draw_segment(0.55 * arm_length, 0.85 * arm_radius, forearm_colour)
            degrees = side * 15 + sample_oscillation(rng.uniform(45, 60), 14, 28)
            forearms.append(attach(arms[-1], segment_length, sprite, degrees))
        if legs:
            sprite = person.draw_segment(leg_length, leg_radius, leg_colour)
            degrees = side * 24 + sample_oscillation(rng.uniform(18, 24), 20, 40)
            hip = complex(torso_length - 3, side * 0.55 * half_width)
            leg_parts.append(attach(torso, hip, sprite, degrees))
    scene = render_scene(
        [*forearms, *arms, *leg_parts, torso], "wall", PUPPET_SHAPE, 1, True, NOISE, rng
    )
    return replace(scene, joints=scene.poses[:-1, :, :2].copy())


def make_rocky_slope(count: int = 40, random_state: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Generate the frames and labels of an animal among rocks, from a camera that moves sideways.

    Each rock is a plane at its own depth, so it shifts in proportion to its inverse depth. The
    nearest shift much faster than the animal walks, and the animal also climbs or descends.
    """
    rng, (height, width) = np.random.default_rng(random_state), (120, 200)
    times = np.arange(count) - count / 2
    travel = rng.choice([-1, 1]) * times[:, None] * (rng.uniform(-0.15, 0.15), 1)
    shake = ndimage.gaussian_filter1d(rng.normal(0, 2, (count, 2)), 2, axis=0)
    grid = np.indices((height, width), float)

    def make_texture(tint: np.ndarray) -> np.ndarray:
        noise = sum(
            sigma * ndimage.gaussian_filter(rng.normal(size=(256, 256)), sigma, mode="wrap")
            for sigma in (1, 3)
        )
        return tint * (1 + 0.45 * noise[..., None])

    # Each plane is its depth's inverse, its centre, its radii, its texture and its own velocity.
    rock_tint, velocity = np.array([0.5, 0.47, 0.42]), rng.choice([-1, 1], 2) * (0.5, 0.3)
    planes = [(0.3, (0, 0), (1e3, 1e3), make_texture(rock_tint), (0, 0))]
    for nearness in np.sort(rng.uniform(0, 1, 14)):
        centre = height * (0.2 + 0.8 * nearness), rng.uniform(0, width)
        radii = (10 + 16 * nearness) * rng.uniform(0.7, 1.4, 2)
        texture = make_texture(rock_tint * rng.uniform(0.8, 1.3) * rng.uniform(0.95, 1.05, 3))
        planes.append((0.5 + 2.5 * nearness * rng.uniform(0.5, 1), centre, radii, texture, (0, 0)))
    fur = make_texture(np.array([0.55, 0.45, 0.33]))
    planes.insert(10, (1, (height * 0.45, width / 2), (14, 22), fur, velocity))

    frames, labels = np.zeros((count, height, width, 3)), np.zeros((count, height, width), np.uint8)
    for time, index in np.ndindex(count, len(planes)):
        inverse_depth, centre, radii, texture, velocity = planes[index]
        position = centre + inverse_depth * travel[time] + shake[time]
        offsets = grid - (position + times[time] * np.array(velocity))[:, None, None]
        distance = np.hypot(offsets[0] / radii[0], offsets[1] / radii[1])
        alpha = ((1 - distance) * min(radii) + 0.5).clip(0, 1)
        x, y = np.float32(offsets[::-1] % 256)
        colours = cv2.remap(texture, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
        frames[time] += alpha[..., None] * (colours - frames[time])
        labels[time][alpha > 0.5] = texture is fur
    return np.float32(frames + rng.normal(0, NOISE / 2, frames.shape)).clip(0, 1), labels
