"""Mutation testing: inject one fault into a copy of the package, and require a check to fail.

Usage: mutations.py [steps] [chapters]. The default is both.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

ROOT = Path(__file__).parents[1]


class Mutation(NamedTuple):
    path: str  # relative to the package
    original: str  # must occur exactly once in that file
    replacement: str
    check: str  # the name of a chapter, or the pytest node ID of a test under tests/


CHAPTER_MUTATIONS = {
    "the update of the means": Mutation(
        "mixture/em.py",
        "means=old.means + sums.deviation",
        "means=old.means + 0.9 * sums.deviation",
        "01_synthetic_shapes",
    ),
    "the update of Ψ": Mutation(
        "mixture/em.py",
        "np.maximum(sums.squared_noise / total, prior.floor)",
        "old.noise_variance",
        "01_synthetic_shapes",
    ),
    "the backward pass": Mutation(
        "hmm.py", "self.spectrum.conj()", "self.spectrum", "02_head_video"
    ),
    "the update of the loadings": Mutation(
        "mixture/em.py",
        "old.loadings + slope,",
        "old.loadings + slope / 2,",
        "03_digit_recognition",
    ),
    "the paper's tracker": Mutation(
        "layers/tracking.py",
        "offset_pose(layer.poses[time - 1],",
        "offset_pose(layer.poses[0],",
        "04_fj_sequence",
    ),
}
# The steps of GLOMO's default.
STEP_MUTATIONS = {
    "occlusion": Mutation(
        "scene/inference.py",
        "*= 1 - component.cover",
        "*= 1",
        "scene/test_inference.py::test_e_step_without_context_is_the_full_model_of_the_paper",
    ),
    "the Potts prior": Mutation(
        "scene/inference.py",
        "+ sum_neighbours(spins)",
        "",
        "scene/test_inference.py::test_mean_field_denoises_a_mask_up_to_the_image_edges",
    ),
    "the robust loss of alignment": Mutation(
        "imaging/alignment.py",
        "counts * variances /",
        "counts * squared**2 /",
        "imaging/test_alignment.py",
    ),
    "the robust loss of global motion": Mutation(
        "scene/foreground/camera.py",
        "(1 + squared / variance) ** 2",
        "1",
        "scene/test_foreground.py::test_global_motion_ignores_an_object_and_integrates_to_poses",
    ),
    "the gains": Mutation(
        "scene/foreground/panorama.py",
        "camera.gains * gains",
        "camera.gains * 1",
        "scene/test_foreground.py::test_alignment_to_the_panorama_corrects_poses_and_gains",
    ),
    "the running average": Mutation(
        "scene/foreground/background.py",
        "predict_flow((time, other)",
        "predict_flow((other, time)",
        "scene/test_foreground.py::test_running_average_fills_in_the_occluded_background",
    ),
    "the shadow model": Mutation(
        "scene/foreground/background.py",
        "- apply_local_gain(expected, frame)",
        "- expected",
        "scene/test_foreground.py::test_shadow_has_higher_background_density_than_an_equally_dark_object",
    ),
    "the pose search": Mutation(
        "scene/objects/search.py",
        "- expected[:count]",
        "- expected.mean(axis=0)",
        "scene/test_objects.py::test_pose_search_recovers_a_shift",
    ),
    "merging": Mutation(
        "scene/objects/fragments.py",
        "mapping[mapping == small] = large",
        "pass",
        "scene/test_objects.py::test_two_halves_of_an_object_are_merged",
    ),
    "the merge criterion": Mutation(
        "scene/objects/fragments.py",
        "> CONFIG.max_apart_fraction:",
        "> 1 - CONFIG.max_apart_fraction:",
        "scene/test_objects.py::test_objects_that_are_apart_in_some_frames_are_not_merged",
    ),
    "the extrapolation of a link": Mutation(
        "scene/objects/linking.py",
        "(stop.velocity + start.velocity)",
        "(stop.velocity - start.velocity)",
        "scene/test_objects.py::test_linking_uses_velocity_when_two_paths_cross_in_a_gap",
    ),
    "the distance cost of a link": Mutation(
        "scene/objects/linking.py",
        "error @ error",
        "0",
        "scene/test_objects.py::test_a_track_that_ends_in_open_view_is_not_linked_to_a_distant_one",
    ),
    "pruning": Mutation(
        "scene/objects/pruning.py",
        "static_count / total",
        "0",
        "scene/test_objects.py::test_a_static_ghost_is_pruned",
    ),
    "the Viterbi recursion": Mutation(
        "hmm.py",
        "- costs[:, None, None]",
        "+ costs[:, None, None]",
        "test_hmm.py::test_viterbi_matches_a_maximum_over_all_paths",
    ),
    "the Viterbi backtracking": Mutation(
        "hmm.py",
        "previous[candidates] - costs",
        "previous[candidates]",
        "test_hmm.py::test_viterbi_matches_a_maximum_over_all_paths",
    ),
    "the rays of a limb": Mutation(
        "scene/parts/limbs.py",
        "np.exp(-1j * angles)",
        "np.exp(1j * angles)",
        "scene/test_limbs.py::test_limb_search_recovers_the_joint_the_length_and_the_angles",
    ),
    "the update of the mask": Mutation(
        "scene/refinement/sprite.py",
        "owned / np.maximum(observed, 0.5)",
        "owned / observed.max()",
        "scene/test_refinement.py::test_template_update_is_8_and_9_over_the_visible_pixels",
    ),
    "the depth order": Mutation(
        "scene/refinement/depth.py",
        "(odds - odds.T)",
        "(odds.T - odds)",
        "scene/test_refinement.py::test_depth_order_is_recovered_and_raises_the_bound",
    ),
    "parallax": Mutation(
        "scene/foreground/parallax.py",
        "prior = 0.3",
        "prior = 0.0",
        "scene/test_footage.py::test_rocks_that_slide_past_by_parallax_are_background",
    ),
    "the peak at a cut": Mutation(
        "scene/video/shots.py",
        "mismatches - baseline >",
        "mismatches >",
        "scene/test_shots.py::test_dense_traffic_makes_no_cut",
    ),
    "the shot of a keyframe": Mutation(
        "results/references.py",
        "== model.shot_indices_[index]]",
        ">= 0]",
        "test_long_clips.py::test_each_shot_is_filled_from_its_own_frames",
    ),
    "the exposure of a keyframe": Mutation(
        "results/references.py",
        "index), is_mismatched])",
        "index)])",
        "test_long_clips.py::test_clipped_and_dark_keyframes_are_avoided",
    ),
    "the spacing of keyframes": Mutation(
        "media/clip.py",
        "or 1, MAX_KEYFRAME_STRIDE)",
        "or 1, 99)",
        "test_long_clips.py::test_a_long_pan_is_inpainted_as_well_as_a_short_one",
    ),
    "the margin of unseen background": Mutation(
        "results/inpainting.py",
        "~dilate_mask(~shot.seen, HOLE_MARGIN)",
        "shot.seen",
        "test_long_clips.py::test_unseen_background_is_inpainted_without_the_object",
    ),
    "alpha matting": Mutation(
        "scene/refinement/matting.py",
        "(1 - slope).clip(0, 1)",
        "layer.masks",
        "scene/test_refinement.py::test_matting_recovers_the_alpha_of_blended_edge_pixels",
    ),
}


def mutate_source(mutation: Mutation) -> str:
    """The source of `mutation.path` with the fault injected."""
    source = (ROOT / "tmgbook" / mutation.path).read_text(encoding="utf-8")
    if (count := source.count(mutation.original)) != 1:
        sys.exit(f"{mutation.original!r} must occur once in {mutation.path}; found {count}.")
    return source.replace(mutation.original, mutation.replacement)


@contextmanager
def create_mutant(mutation: Mutation) -> Iterator[dict[str, str]]:
    """Copy the package with `mutation` applied, and yield an environment that imports the copy."""
    with tempfile.TemporaryDirectory() as directory:
        package = shutil.copytree(ROOT / "tmgbook", Path(directory, "tmgbook"))
        (package / mutation.path).write_text(mutate_source(mutation), encoding="utf-8")
        yield os.environ | {"PYTHONPATH": directory}


def is_killed_by_chapter(mutation: Mutation) -> bool:
    """Whether an assertion fails in the chapter `mutation.check`."""
    notebook = nbformat.read(ROOT / "notebooks" / f"{mutation.check}.ipynb", as_version=4)
    with create_mutant(mutation) as environment:
        try:
            NotebookClient(notebook).execute(env=environment, cwd=ROOT / "notebooks")
        except CellExecutionError as error:
            return error.ename == "AssertionError"
    return False


def run_pytest(node_ids: list[str], **options) -> subprocess.CompletedProcess[str]:
    """Run the tests `node_ids` up to the first failure. `options` are for `subprocess.run`."""
    command = [sys.executable, "-m", "pytest", "--exitfirst", "-p", "no:cacheprovider"]
    command += [f"{ROOT / 'tests'}/{node_id}" for node_id in node_ids]
    return subprocess.run(command, capture_output=True, text=True, **options)


def is_killed_by_test(mutation: Mutation) -> bool:
    """Whether an assertion fails in the test `mutation.check`."""
    with create_mutant(mutation) as environment:
        result = run_pytest([mutation.check], env=environment, cwd=environment["PYTHONPATH"])
    return result.returncode == 1 and "AssertionError" in result.stdout


SUITES = {
    "steps": (STEP_MUTATIONS, is_killed_by_test),
    "chapters": (CHAPTER_MUTATIONS, is_killed_by_chapter),
}


def main(suite_names: list[str]) -> None:
    if unknown := set(suite_names) - SUITES.keys():
        sys.exit(f"The suites are {list(SUITES)}; got {sorted(unknown)}.")
    for mutation in (STEP_MUTATIONS | CHAPTER_MUTATIONS).values():
        mutate_source(mutation)  # report a stale entry before the slow runs
    if "steps" in suite_names:
        baseline = run_pytest([mutation.check for mutation in STEP_MUTATIONS.values()], cwd=ROOT)
        if baseline.returncode:
            sys.exit(f"The tests fail without a mutation:\n{baseline.stdout}{baseline.stderr}")
    survivors = []
    for mutations, is_killed in (SUITES[name] for name in suite_names):
        for name, mutation in mutations.items():
            if is_killed(mutation):
                print(f"{mutation.check} detects a fault in {name}.", flush=True)
            else:
                survivors.append(f"{mutation.check} does not detect a fault in {name}.")
    if survivors:
        sys.exit("\n".join(survivors))


if __name__ == "__main__":
    main(sys.argv[1:] or list(SUITES))
