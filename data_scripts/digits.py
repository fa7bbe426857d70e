"""From MNIST's training set: 700 of each digit resized to 8 x 8 pixels, and 200 unchanged."""

import gzip
import io
import pickle
from pathlib import Path

import numpy as np
from sources import read_source

IMAGES_PER_DIGIT, SIDE = 700, 8
FULL_SIZE_COUNT = 2000


class ArrayUnpickler(pickle.Unpickler):
    """Allows only NumPy arrays, since an unrestricted pickle can call any function."""

    def find_class(self, module: str, name: str) -> object:
        return {
            ("numpy.core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
        }[module, name]


def resize_digit(image: np.ndarray) -> np.ndarray:
    """Area-average the bounding box of `image` to 8 x 8, preserving its aspect ratio and slant."""
    rows, columns = np.nonzero(image > 0.1)
    crop = image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    side = max(crop.shape)
    # After upsampling by 16, the centring and the averaging are both exact.
    upsampled = np.kron(crop, np.ones((2 * SIDE, 2 * SIDE)))
    square = np.pad(upsampled, [((side - length) * SIDE,) * 2 for length in crop.shape])
    return square.reshape(SIDE, 2 * side, SIDE, 2 * side).mean((1, 3))


def build_digits(source_directory: Path, output_directory: Path) -> None:
    """Write both digit archives to `output_directory`, from MNIST in `source_directory`."""
    content = io.BytesIO(gzip.decompress(read_source("mnist.pkl.gz", source_directory)))
    images, labels = ArrayUnpickler(content, encoding="latin1").load()[0]
    # Ordered 0, 1, ..., 9, 0, 1, ..., so that any prefix of 10 n images is balanced.
    by_digit = [np.flatnonzero(labels == digit)[:IMAGES_PER_DIGIT] for digit in range(10)]
    indices = np.stack(by_digit, 1).ravel()
    resized = np.stack([resize_digit(image.reshape(28, 28)) for image in images[indices]])
    np.savez_compressed(
        output_directory / "digits.npz",
        images=np.rint(255 * resized).astype(np.uint8),
        labels=labels[indices].astype(np.uint8),
    )
    full_size_indices = indices[:FULL_SIZE_COUNT]
    # The source stores each byte divided by 256.
    pixels = np.rint(256 * images[full_size_indices]).astype(np.uint8)
    np.savez_compressed(
        output_directory / "digits_full_size.npz",
        images=pixels.reshape(-1, 28, 28),
        labels=labels[full_size_indices].astype(np.uint8),
    )
