"""Sets of transformations: the matrices Γ_l of Frey and Jojic's equation (3).

Coordinates are (row, column). A shift is the displacement of the content, and an angle is in
degrees, counter-clockwise on screen. A set fits any image size until `for_images` fixes one.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tmgbook.checks import check_count
from tmgbook.errors import ParameterError

INTERPOLATIONS = ("bilinear", "nearest", "permutation")
MAX_ENTRIES = 100_000_000  # transformations x values in an image
MAX_CYCLIC_PIXELS = 240 * 320  # pixels in an image, for `all_shifts`


@dataclass(frozen=True, eq=False)
class Gammas:
    """The L matrices Γ_l for one image size, stacked into one sparse (L N, M) array.

    `stacked` maps the M values of `latent_shape` to the N of `image_shape`, in row-major order.
    `poses` are those of `Transforms`. `shifts` are (L, 2), in latent pixels along the latent axes,
    and 0 for custom matrices. If `cyclic`, the set is `all_shifts`, and Γ_l is built on demand.
    """

    stacked: sparse.csr_array
    image_shape: tuple[int, ...]
    latent_shape: tuple[int, ...]
    poses: np.ndarray
    shifts: np.ndarray
    cyclic: bool = False

    def __len__(self) -> int:
        return len(self.poses)

    def __getitem__(self, index: int) -> sparse.csr_array:
        start, size = range(len(self))[index] * self.n_pixels, self.n_pixels
        if not self.cyclic:
            return self.stacked[start : start + size]
        sources = np.roll(np.arange(size).reshape(self.image_shape), self.poses[index], axis=(0, 1))
        return sparse.csr_array((np.ones(size), sources.ravel(), np.arange(size + 1)), (size, size))

    def __iter__(self) -> Iterator[sparse.csr_array]:
        return map(self.__getitem__, range(len(self)))

    @property
    def n_pixels(self) -> int:
        return int(np.prod(self.image_shape))

    @property
    def is_diagonal(self) -> bool:
        """Whether each observed pixel reads one distinct latent pixel, so ΓΦΓ' is diagonal."""
        if self.cyclic:
            return True
        indptr = self.stacked.indptr
        sources = np.split(self.stacked.indices, indptr[self.n_pixels : -1 : self.n_pixels])
        is_injective = (np.diff(np.sort(indices)).all() for indices in sources)
        return bool(np.diff(indptr).max() <= 1) and all(is_injective)


@dataclass(frozen=True, eq=False)
class Transforms:
    """A set of L transformations. Build one with this module's functions.

    Args:
        name: the set's `repr`.
        poses: a row for each transformation. It is (row, column) for pure shifts, (row, column,
            angle, scale, shear) for other affine sets, and the index alone for custom matrices.
        interpolation: as in `affine`.
        wrap: as in `shifts`.
        resolution: latent pixels per observed pixel, along each axis. Above 1, an observed pixel
            averages the patch that it covers, as a sensor's does.
        matrices, latent_shape: as in `from_matrices`.
        cyclic: whether the set is `all_shifts`.
    """

    name: str
    poses: np.ndarray
    interpolation: str = "nearest"
    wrap: bool = False
    resolution: int = 1
    matrices: tuple[sparse.csr_array, ...] = ()
    latent_shape: tuple[int, ...] = ()
    cyclic: bool = False

    def __len__(self) -> int:
        return len(self.poses)

    def __repr__(self) -> str:
        return self.name

    @property
    def scalable(self) -> bool:
        """Whether the set applies to downscaled images. Under `all_shifts` objects may vanish."""
        return not (self.matrices or self.cyclic)

    def sized(self, image_shape: Sequence[int]) -> Transforms:
        """The set with its poses for `image_shape`. Only those of `all_shifts` depend on it."""
        if not self.cyclic:
            return self
        height, width = image_shape[:2]
        if height * width > MAX_CYCLIC_PIXELS:
            raise ValueError(
                f"all_shifts() is limited to {MAX_CYCLIC_PIXELS:,} pixels, such as 240 x 320; got "
                f"{height} x {width}. Shrink the images."
            )
        rows, columns = (np.fft.ifftshift(np.arange(side) - side // 2) for side in (height, width))
        grid = np.meshgrid(rows, columns, indexing="ij")
        return replace(self, poses=np.dstack(grid).reshape(-1, 2))

    def for_images(self, image_shape: Sequence[int]) -> Gammas:
        """Build each Γ_l of (3) for `image_shape`: (height, width) or (height, width, 3)."""
        image_shape = tuple(image_shape)
        if self.cyclic:
            poses = self.sized(image_shape).poses
            return Gammas(sparse.csr_array((0, 0)), image_shape, image_shape, poses, poses, True)
        if len(self) * np.prod(image_shape, dtype=float) > MAX_ENTRIES:
            raise ParameterError(
                t"{len(self)} transformations of images of shape {image_shape} exceed the limit "
                t"of {MAX_ENTRIES:,} matrix rows. Shrink the images or use `fewer transformations`."
            )
        if self.matrices:
            matrices, latent_shape = list(self.matrices), self.latent_shape
        else:
            matrices, latent_shape = self._build_warps(image_shape[:2])
        stacked = sparse.vstack(matrices, format="csr")
        if len(image_shape) == 3 and len(latent_shape) == 2:  # the same Γ for each channel
            stacked = sparse.kron(stacked, sparse.eye_array(3), format="csr")
            latent_shape += (3,)
        if stacked.shape[0] != len(self) * np.prod(image_shape):
            raise ValueError(
                f"The matrices have {matrices[0].shape[0]} rows, but the images have shape "
                f"{image_shape}. Each matrix must have one row per observed pixel."
            )
        stacked.sum_duplicates()
        stacked.eliminate_zeros()
        offsets = np.zeros((len(self), 2))
        if not self.matrices:
            sources = [_invert_pose(pose, np.zeros((2, 1)), False) for pose in self.poses]
            offsets = -self.resolution * np.hstack(sources).T
        return Gammas(stacked, image_shape, latent_shape, self.poses, offsets)

    def _build_warps(
        self, shape: tuple[int, ...]
    ) -> tuple[list[sparse.csr_array], tuple[int, ...]]:
        fine_shape = tuple(self.resolution * length for length in shape)
        max_index = np.array(fine_shape)[:, None] - 1
        pixels = (np.indices(fine_shape).reshape(2, -1) - max_index / 2) / self.resolution
        is_permutation = self.interpolation == "permutation"
        sources = [_invert_pose(pose, pixels, is_permutation) for pose in self.poses]
        # Rounding keeps an exact pixel, such as after a right angle, from mixing with another.
        sources = [np.round(self.resolution * points + max_index / 2, 9) for points in sources]
        if self.interpolation != "bilinear":
            sources = [_round_half_up(points) for points in sources]
        # The latent image is just large enough for every transformation to read inside it.
        overhangs = [np.maximum(-points, points - max_index).max(axis=1) for points in sources]
        overhang = np.max(overhangs, axis=0)
        margin = np.zeros(2, int) if self.wrap else np.ceil(overhang.clip(0)).astype(int)
        latent_shape = tuple((fine_shape + 2 * margin).tolist())
        matrices = [_build_sampler(points + margin[:, None], latent_shape) for points in sources]
        if self.resolution > 1:
            box_filter = np.full((1, self.resolution), 1 / self.resolution)
            per_axis = [sparse.kron(sparse.eye_array(length), box_filter) for length in shape]
            downsampling = sparse.kron(*per_axis)
            matrices = [sparse.csr_array(downsampling @ matrix) for matrix in matrices]
        return matrices, latent_shape


def identity() -> Transforms:
    """No transformation: the model becomes a plain mixture of Gaussians."""
    return Transforms("identity()", np.zeros((1, 2), int))


def shifts(radius: int, wrap: bool = False) -> Transforms:
    """Every integer shift of up to `radius` along each axis, in row-major order.

    The latent image is larger by `radius` on each side and gets cropped. With `wrap` it has the
    images' size, and the shifts are cyclic.
    """
    check_count("radius", radius, 0)
    name = f"shifts({radius}, wrap=True)" if wrap else f"shifts({radius})"
    return Transforms(name, _expand_shifts(radius), wrap=wrap)


def all_shifts() -> Transforms:
    """Every cyclic shift: the object may be anywhere in a frame of up to 240 x 320.

    They are scored together by the fast Fourier transform, which needs a scalar Ψ. The poses depend
    on the image size: see a fitted model's `transforms_`.
    """
    return Transforms("all_shifts()", np.zeros((0, 2), int), wrap=True, cyclic=True)


def affine(
    shifts: ArrayLike = 0,
    angles: ArrayLike = 0,
    scales: ArrayLike = 1,
    shears: ArrayLike = 0,
    interpolation: str = "bilinear",
) -> Transforms:
    """Every combination of a shear, then a scale, a rotation and a shift, about the centre.

    Args:
        shifts: an integer radius, a list of offsets for both axes, or (row, column) pairs.
        angles: rotations in degrees, counter-clockwise.
        scales: positive magnifications.
        shears: columns moved to the right for each row above the centre, like italics.
        interpolation: "bilinear", "nearest" or "permutation". The last rotates by three integer
            shears, so that even `refine=False` is fast at any size; it cannot scale.
    """
    if interpolation not in INTERPOLATIONS:
        raise ValueError(f"interpolation must be one of {INTERPOLATIONS}; got {interpolation!r}.")
    linear_parts = [np.ravel(values).astype(float) for values in (angles, scales, shears)]
    combinations = itertools.product(_expand_shifts(shifts), *linear_parts)
    poses = np.array([[*shift, *linear_part] for shift, *linear_part in combinations])
    if not poses.size or not np.isfinite(poses).all() or (poses[:, 3] <= 0).any():
        raise ValueError("Expected at least one finite shift, angle, shear and positive scale.")
    if interpolation == "permutation" and (poses[:, 3] != 1).any():
        raise ValueError(f'interpolation="permutation" cannot scale; got scales={scales!r}.')
    if (poses[:, 2:] == (0, 1, 0)).all():
        poses = poses[:, :2]
    return Transforms(f"affine(<{len(poses)} poses>, {interpolation!r})", poses, interpolation)


def shear_shifts() -> Transforms:
    """29 transformations for 8 x 8 digits: the identity, and 7 shears at 4 shifts.

    The paper does not list its own. `resolution` is 2, since a stroke is about one pixel wide.
    """
    # A digit fills its box from top to bottom, so only its horizontal position varies.
    horizontal_shifts = [(0, -0.6), (0, -0.2), (0, 0.2), (0, 0.6)]
    poses = affine(horizontal_shifts, shears=np.linspace(-0.45, 0.45, 7)).poses
    poses = np.vstack([[0, 0, 0, 1, 0], poses])
    return Transforms("shear_shifts()", poses, "bilinear", resolution=2)


def from_matrices(matrices: Iterable[Any], latent_shape: Sequence[int]) -> Transforms:
    """A set of custom `matrices` Γ_l, sparse or dense, on row-major images of `latent_shape`."""
    copies = tuple(sparse.csr_array(matrix, dtype=float, copy=True) for matrix in matrices)
    shapes = {matrix.shape for matrix in copies}
    if len(shapes) != 1 or copies[0].shape[-1] != np.prod(latent_shape):
        raise ValueError(
            "matrices must be nonempty and of one shape, with a column for each pixel of "
            f"latent_shape={tuple(latent_shape)}; got shapes {sorted(shapes)}."
        )
    if not all(np.isfinite(matrix.data).all() for matrix in copies):
        raise ValueError("matrices must be finite; got NaN or infinity.")
    name, poses = f"from_matrices(<{len(copies)} matrices>)", np.arange(len(copies))[:, None]
    return Transforms(name, poses, matrices=copies, latent_shape=tuple(latent_shape))


def rotation_matrix(degrees: float) -> np.ndarray:
    """The matrix that rotates a (row, column) vector by `degrees`, counter-clockwise on screen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def _expand_shifts(shifts: ArrayLike) -> np.ndarray:
    offsets = np.asarray(shifts)
    if offsets.ndim == 0:
        check_count("A radius of shifts", offsets.item(), 0)
        offsets = np.arange(-offsets.item(), offsets.item() + 1)
    if offsets.ndim == 1:
        return np.array(list(itertools.product(offsets, offsets)))
    if offsets.shape[1:] != (2,):
        raise ValueError(f"Pairs of shifts must have shape (count, 2); got {offsets.shape}.")
    return offsets


def _round_half_up(values: np.ndarray) -> np.ndarray:
    # np.round sends halves to the even side, which would merge neighbouring pixels.
    return np.floor(values + 0.5)


def _invert_pose(pose: np.ndarray, points: np.ndarray, is_permutation: bool) -> np.ndarray:
    """Map centred `points`, (2, N), back through `pose`; by integer shears if `is_permutation`."""
    points = points - pose[:2, None]
    if len(pose) == 2:
        return points
    angle, scale, shear = pose[2:]
    if not is_permutation:
        rows, columns = rotation_matrix(-angle) @ points / scale
        return np.array([rows, columns + shear * rows])
    # Right angles are exact. Each shear translates entire lines, so the map is injective.
    right_angle = 90 * np.round(angle / 90)
    rows, columns = rotation_matrix(-right_angle).round() @ points
    remainder = np.radians(angle - right_angle)
    rows = rows + np.round(np.tan(remainder / 2) * columns)
    columns = columns - np.round(np.sin(remainder) * rows)
    rows = rows + np.round(np.tan(remainder / 2) * columns)
    return np.array([rows, columns + np.round(shear * rows)])


def _build_sampler(points: np.ndarray, shape: tuple[int, ...]) -> sparse.csr_array:
    """The matrix that samples a cyclic image of `shape` bilinearly at `points`, (2, N)."""
    corner = np.floor(points).astype(int)
    fraction = points - corner
    offsets = np.array([[0, 0], [0, 1], [1, 0], [1, 1]][: 4 if fraction.any() else 1])[:, :, None]
    weights = np.where(offsets, fraction, 1 - fraction).prod(axis=1)
    columns = np.ravel_multi_index(tuple((corner + offsets).swapaxes(0, 1)), shape, mode="wrap")
    indptr = np.arange(0, weights.size + 1, len(offsets))
    size = (points.shape[1], int(np.prod(shape)))
    return sparse.csr_array((weights.T.ravel(), np.transpose(columns).ravel(), indptr), shape=size)
