"""The settings of a fit: the user's options, and every tuned constant."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The arguments of `GLOMO`, validated and with their defaults filled in."""

    n_objects: int | None
    ordered: bool  # whether the frames are in temporal order
    rotation: bool
    n_views: int
    window: int
    angles: tuple[float, ...]
    alpha: float
    min_sigma: float
    seed: int
    progress_callback: Callable[[], object] = lambda: None  # called after each stage


@dataclass(frozen=True)
class Config:
    """The tuned constants. `make bench SECTIONS=sensitivity` halves and doubles each.

    Intensities are fractions of the clip's range. A "side" is the square root of an area.
    """

    # Preprocessing
    working_pixels: int = 60_000  # larger frames are downsampled for the fit
    thumbnail_pixels: int = 5_000  # for the tests on frames and on the camera
    noise_sigma: float = 0.01  # intensity: the noise that every clip is assumed to have
    min_correlation: float = 0.7  # of two frames' texture in a patch, for the patch to match
    max_mismatch: float = 0.4  # of the pixels: the rise at a cut
    max_gain: float = 10.0  # the factor by which a frame may be brighter or darker than another
    min_moving_fraction: float = 0.1  # of the pixels on three borders, if the camera moves

    # Windows
    window_frames: int = 140  # the most that are fitted together
    moving_window_pixels: int = 3_300_000  # over all frames; a moving background is local in time
    min_overlap_iou: float = 0.2  # of two windows' layers, for them to be one object

    # Evidence from optical flow
    flow_sigma: float = 0.05  # pixels: the noise of a flow vector
    flow_colour_sigma: float = 0.22  # intensity: the change along a vector at confidence 1/e
    flow_weight: float = 0.5  # of m, which is not independent of the colour evidence
    moving_fraction: float = 0.03  # of the pixels, whose speed is taken as the objects' at first
    min_transverse_fraction: float = 0.09  # of an object's squared flow, to accept parallax
    path_decay: float = 0.1  # of the evidence, for each frame that it is carried
    path_exponent: float = 0.2  # n frames along a path count as n to this power

    # Background
    background_rate: float = 0.4  # the weight of the newest frame in the running average
    drift_penalty: float = 0.8  # the drop in log variance that λ = 1 must achieve
    moving_drift_penalty: float = 0.5  # the same for a moving camera, which sees parallax
    min_outlier_fraction: float = 0.05  # of 1 - α at λ = 0, and of an object's pixels
    shadow_depth: float = 0.4  # the largest fraction of the light that a shadow removes
    misalignment: float = 0.2  # pixels: the error of a moving camera's pose
    explained_tolerance: float = 0.3  # of a frame's contrast, for `explained_`

    # Segmentation
    coarse_side: int = 80  # pixels: the initial rounds run at half size, but not below this
    object_cost: float = 0.3  # nats against foreground at first, for a still camera
    border_cost: float = 4.0  # nats against foreground at the border, for a moving camera
    context_radius: float = 0.1  # frame sides: the σ of every local average
    min_cover: float = 0.1  # the prior probability of foreground, far from any
    histogram_bins: int = 12  # for each unit of intensity
    histogram_floor: float = 3e-4  # added to the probability of each bin
    histogram_frames: int = 61  # over which the background's histogram is pooled
    potts_weight: float = 1.0  # β, in nats for two neighbours of one colour
    label_weight: float = 5.0  # nats for a layer at a pixel, if it owns all the neighbours
    edge_scale: float = 3.0  # the squared difference at which w = 1/e, over the frame's mean
    min_context_weight: float = 0.35  # κ at λ = 0

    # Objects
    min_area: int = 16  # pixels, of a blob that starts a track
    min_birth_ratio: float = 0.25  # of a neighbour's area, for a blob to be tracked by itself
    support_radius: float = 0.3  # object sides: the σ of the blur that extends a mask
    support_weight: float = 0.2  # of that extension, against the template
    template_rate: float = 0.15  # the weight of the newest frame in a template
    motion_sigma: float = 0.1  # object sides a frame: the scale of a change of velocity
    motion_weight: float = 0.3  # of the motion prior, against the mean gain of a pixel
    scale_sigma: float = 0.01  # of the change of log scale or shear in one frame
    miss_cost: float = 1.5  # nats, for a pixel of a template that lands on background
    min_track_gain: float = 0.25  # of what a track would explain alone, for it to be detected
    max_track_age: int = 20  # frames for which an undetected track coasts
    max_apart_fraction: float = 0.1  # of its time, for a track to be a fragment of another
    max_link_cost: float = 6.0  # nats, for leaving an end and a start unlinked
    layer_penalty: float = 50.0  # pixels over all frames that a layer needs, times log T
    min_swept_fraction: float = 0.004  # of a still camera's frame, that a track must ever cover
    max_static_fraction: float = 0.7  # of its pixels, above which a track is background

    # Parts
    canvas_side: int = 32  # pixels: every object is resampled to this side
    core_ratio: float = 0.45  # of its greatest depth: an object's core is thicker than this
    root_tolerance: float = 0.2  # of the frames, in which a pixel of the root may be uncovered
    limb_miss_cost: float = 0.7  # for covering background, where foreground gains 1
    overlap_cost: float = 0.25  # for covering another part
    min_part_gain: float = 0.012  # of the object's area, that a part must explain
    min_bend_gain: float = 0.25  # of a limb's gain, that a second joint must add
    min_swing: float = 4.0  # degrees: the standard deviation of a limb's angle
    min_anchored_ratio: float = 0.75  # of a free root's score, to hang limbs on the background

    # Refinement
    outline_radius: float = 0.2  # object sides: the σ of n, and the gap at which tracks touch
    non_rigid_cover: float = 0.6  # the maximum of n
    min_rigidity: float = 0.7  # ρ from which a template is taken to be the whole object
    min_persistence: float = 0.4  # ρ below which a layer with no common motion is spray
    min_gain: float = 0.03  # nats for each value of the clip, to run another round of EM


CONFIG = Config()
