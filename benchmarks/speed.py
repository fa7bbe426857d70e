"""The speed of the package's calls: against baselines, and as the input size grows."""

from dataclasses import replace
from functools import partial

import literal
import numpy as np
from sklearn.mixture import GaussianMixture
from tables import (
    SEEDS,
    measure_peak_megabytes,
    measure_seconds,
    print_header,
    print_row,
    print_speedup,
    time_interleaved,
)

from tmgbook import GLOMO, TMG, TMGClassifier, datasets, find_joints, layers, mixture, transforms
from tmgbook.layers.exhaustive import ShiftSearch
from tmgbook.mixture.em import run_em
from tmgbook.mixture.search.prior import MIN_RELATIVE_FLOOR


def make_em_runner(images, n_clusters=5, radius=5, iterations=40):
    """Return a function that runs `iterations` of EM on `images`, from the paper's initialisation.

    The model has `n_clusters` clusters, and shifts of up to `radius`.
    """
    data = mixture.prepare(images, transforms.shifts(radius))
    initial_parameters = mixture.random_start(data, n_clusters, np.random.default_rng(0))
    return lambda: run_em(data, initial_parameters, MIN_RELATIVE_FLOOR * data.variance, iterations)


def score_100_poses(maps):
    for _ in range(100):
        literal.score_pose(*maps, (3, 4))


def report_speedups():
    print_header("Against baselines", "Work", "Ours, s", "Baseline", "Theirs, s", "Ratio", "Target")
    images = datasets.make_heads(700, random_state=SEEDS[0]).images
    data = mixture.prepare(images, transforms.shifts(5))
    posterior, sources = make_em_runner(images, iterations=1)(), data.operator.sources
    model = posterior.parameters
    expected = mixture.m_step(model, mixture.statistics(posterior), 0)
    assert np.allclose(
        literal.run_looped_em_step(data.pixels, sources, model)[1], expected.variances
    )
    gaussian_mixture = GaussianMixture(
        605,
        covariance_type="diag",
        max_iter=40,
        tol=0,
        init_params="random_from_data",
        reg_covar=MIN_RELATIVE_FLOOR * data.variance,
        random_state=0,
    )
    rows = np.ones((605, data.features.shape[1]), np.float32)
    tmg = TMG(5, transforms.shifts(5), refine=False, tol=0, random_state=0)
    durations, sklearn, loop, product = time_interleaved(
        lambda: tmg.fit(images),
        lambda: gaussian_mixture.fit(data.pixels),
        lambda: literal.run_looped_em_step(data.pixels, sources, model),
        lambda: [data.rough_features[0] @ rows.T for _ in range(40)],
    )
    task = "A TMG iteration: 700 heads, C = 5, L = 121"
    print_speedup(task, "scikit-learn, 605 diagonal Gaussians", durations / 40, sklearn / 40, "2×")
    print_speedup("The same", "A NumPy loop over (c, l)", durations / 40, loop, "40×")
    print_speedup(
        "The same", "Its limit: the bare float32 product", durations / 40, product / 40, ""
    )

    for name, scene, poses, target in (
        ("FJ size", datasets.make_crossing(random_state=SEEDS[0]), 225, "2×"),
        ("three parts", datasets.make_body(random_state=SEEDS[0]), 5175, "20×"),
    ):
        maps, glomo = scene.frames[:4].astype(float), GLOMO(rotation=poses > 225)
        durations, literal_durations = time_interleaved(
            partial(glomo.fit, scene.frames), partial(score_100_poses, maps)
        )
        count = len(scene.poses) * literal.count_tracked_operations(poses, len(scene.frames))
        rate = len(scene.frames) / np.median(durations)
        print_speedup(
            f"Tracked fit, {name} ({rate:.0f} frames per second)",
            f"{count:,} literal evaluations of (12), extrapolated",
            durations,
            count * literal_durations / 100,
            target,
        )

    scene = datasets.make_crossing(random_state=SEEDS[0])
    frames, maps = layers.to_planes(scene.frames), scene.frames[:4].astype(float)
    evidence = layers.first_evidence(
        frames, layers.learn_background(frames, layers.Settings()), 0.9
    )[0]
    layer, times, zero_angle = GLOMO().fit(scene.frames).layers_[0], np.arange(44), np.zeros(1)
    search = ShiftSearch(evidence, times)
    first_pass, later_pass, literal_durations = time_interleaved(
        lambda: ShiftSearch(evidence, times).find_peaks(layer, zero_angle),
        lambda: search.find_peaks(replace(layer), zero_angle),
        partial(score_100_poses, maps),
    )
    extrapolated = scene.frames.size * literal_durations / 100
    print_speedup(
        "An exhaustive pass, FJ size",
        "Literal, extrapolated from 100 poses",
        later_pass,
        extrapolated,
        "3,000×",
    )
    print_speedup(
        "The first pass, which also encodes the frames", "The same", first_pass, extrapolated, ""
    )


def report_complexity():
    print_header(
        "The paper's O(CLNT): seconds per iteration", "Factor", "Sizes", "Seconds", "Exponent"
    )
    heads = datasets.make_heads(3200, random_state=SEEDS[0]).images
    grids = {
        "C": [(c, make_em_runner(heads[:400], c, iterations=10)) for c in (3, 6, 12, 24)],
        "L": [((2 * r + 1) ** 2, make_em_runner(heads[:400], 5, r, 10)) for r in (3, 5, 7, 10)],
        "N": [
            (1232 * k, make_em_runner(heads[:400].repeat(k, 1), iterations=10))
            for k in (1, 2, 4, 8)
        ],
        "T": [(t, make_em_runner(heads[:t], iterations=10)) for t in (400, 800, 1600, 3200)],
    }
    for factor, grid in grids.items():
        sizes, tasks = zip(*grid, strict=True)
        times = np.median(time_interleaved(*tasks, repeats=3), axis=1) / 10
        slope = np.polyfit(np.log(sizes), np.log(times), 1)[0]
        print_row(
            factor, ", ".join(map(str, sizes)), ", ".join(f"{t:.3f}" for t in times), f"{slope:.2f}"
        )


def report_call_costs():
    print_header(
        "Every call: seconds, and peak megabytes in brackets",
        "Call",
        "Usual",
        "Colour",
        "10× the images",
        "10× the pixels",
    )

    def print_costs(inputs, models, methods):
        for name, method in {"fit": lambda model, x: model.fit(x), **methods}.items():
            tasks = [partial(method, model, x) for model, x in zip(models, inputs, strict=True)]
            print_row(
                f"`{type(models[0]).__name__}.{name}`".replace("GLOMO.find", "find"),
                *(
                    f"{measure_seconds(task):.2f} ({measure_peak_megabytes(task)})"
                    for task in tasks
                ),
            )

    heads = datasets.make_heads(4000, random_state=SEEDS[1]).images
    inputs = [
        heads[:400],
        heads[:400, :, :, None] ** (0.8, 1, 1.3),
        heads,
        heads[:400].repeat(5, 1).repeat(2, 2),
    ]
    models = [TMG(5, transforms.shifts(5), random_state=0) for _ in inputs]
    print_costs(
        inputs,
        models,
        {"predict": TMG.predict, "align": TMG.align, "sample": lambda m, x: m.sample(len(x))},
    )
    digits = datasets.load_digits()
    subset, labels = digits.images[:700], digits.labels
    inputs = [
        subset,
        subset[..., None] ** (0.8, 1, 1.3),
        digits.images,
        subset.repeat(2, 1).repeat(2, 2),
    ]
    methods = {"fit": lambda m, x: m.fit(x, labels[: len(x)]), "predict": TMGClassifier.predict}
    print_costs(inputs, [TMGClassifier(random_state=0) for _ in inputs], methods)
    variants = {}, {"colour": True}, {"count": 440}, {"scale": 10**0.5}
    inputs = [
        datasets.make_crossing(random_state=SEEDS[1], **options).frames for options in variants
    ]
    methods = {
        "reconstruct": lambda m, _: m.reconstruct(),
        "sample": lambda m, x: m.sample(len(x)),
        "find_joints": lambda m, _: find_joints(m),
    }
    print_costs(inputs, [GLOMO(random_state=0) for _ in inputs], methods)
