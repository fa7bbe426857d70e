"""`tmgbook cluster`: cluster and align images."""

from argparse import Namespace

import numpy as np

from tmgbook import transforms
from tmgbook.cli.reading import read_input
from tmgbook.media import open_source
from tmgbook.mixture.tmg import TMG
from tmgbook.results.clusters import FILE_PATTERN, list_cluster_files, write_clusters
from tmgbook.results.directory import OutputDirectory

MAX_SIDE, MIN_SIDE = 48, 8  # of the working size. `MIN_SIDE` takes precedence for a narrow image.
ALL_SHIFTS_SIZE = 240, 320  # the largest working size with --shift all
# With --rotation: the working size, the default shift, and the step between angles in degrees.
ROTATION_SIDE, ROTATION_RADIUS, ANGLE_STEP = 32, 3, 10


def run_cluster(options: Namespace) -> int:
    """Run the command with the parsed `options`, and return its exit status."""

    def choose_max_side(longer: int, shorter: int) -> float:
        if options.shift == "all":
            return min(max(ALL_SHIFTS_SIZE), min(ALL_SHIFTS_SIZE) * longer / shorter)
        return max(ROTATION_SIDE if options.rotation else MAX_SIDE, MIN_SIDE * longer / shorter)

    if options.rotation and options.shift == "all":
        raise ValueError("--rotation needs a number for --shift; got all. Crop around each object.")
    output = OutputDirectory(options.output, FILE_PATTERN, options.force, options.input)
    output.check_names(list_cluster_files())
    source = open_source(options.input, options.frame_axis, recursive=True)
    clip = read_input(source, options, options.step or 1, choose_max_side, gather=True)
    n_clusters = options.clusters or int(np.clip(len(clip.frames) // 5, 1, 4))
    output.check_names(list_cluster_files(min(n_clusters, len(clip.frames)), clip.indices))

    if options.shift == "all":
        shifts, description = transforms.all_shifts(), "every cyclic shift"
    else:
        default_radius = ROTATION_RADIUS if options.rotation else 5
        default_radius = min(default_radius, min(clip.frames.shape[1:3]) // 4)
        radius = default_radius if options.shift is None else options.shift
        shifts, description = transforms.shifts(radius), f"shifts of up to {radius}"
        if options.rotation:
            angles = range(-180 + ANGLE_STEP, 180 + ANGLE_STEP, ANGLE_STEP)
            shifts = transforms.affine(radius, angles)
            description = f"all angles and {description}"
    print(f"Fitting {n_clusters} clusters (--clusters), with {description} (--shift).", flush=True)
    model = TMG(n_clusters, shifts, random_state=options.seed).fit(clip.frames)
    with output.stage_files() as staging:
        write_clusters(staging, model, clip)
    print(f"Done. See {options.output / 'summary.png'}.")
    return 0
