import numpy as np
import pytest

from tmgbook.datasets import make_heads


def test_inverting_the_true_shifts_registers_every_head():
    heads = make_heads(240, background=np.zeros((44, 28)))
    offsets = [(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)]
    pairs = zip(heads.images, heads.shifts, strict=True)
    aligned = np.stack([np.roll(image, -shift, (0, 1)) for image, shift in pairs])
    for lag in (1, 5):
        errors = [
            ((np.roll(aligned[lag:], offset, (1, 2)) - aligned[:-lag]) ** 2).sum((1, 2))
            for offset in offsets
        ]
        assert (np.argmin(errors, axis=0) == offsets.index((0, 0))).all()


@pytest.mark.parametrize("seed", range(5))
def test_shifts_are_continuous_and_cover_their_range(seed):
    heads = make_heads(random_state=seed)
    assert heads.images.shape == (400, 44, 28) and heads.images.dtype == np.float32
    assert np.abs(heads.shifts).max() == 5 and np.abs(np.diff(heads.shifts, axis=0)).max() == 1
    assert len(np.unique(heads.shifts, axis=0)) >= 115
    assert len(np.unique(heads.images[:, :3], axis=0)) >= 395


def test_variance_is_lower_without_turning():
    def compute_variance(turning):
        return make_heads(240, 0, np.zeros((44, 28)), turning).images.var(0).sum()

    assert compute_variance(False) < compute_variance(True) / 3


def test_an_integer_background_is_scaled():
    photo = np.random.default_rng(0).integers(256, size=(60, 60), dtype=np.uint8)
    np.testing.assert_array_equal(
        make_heads(5, background=photo).images, make_heads(5, background=photo / 255).images
    )


@pytest.mark.parametrize(
    "photo", [np.zeros((9, 99)), np.zeros((50, 50, 3)), np.full((50, 50), np.nan)]
)
def test_an_invalid_background_is_rejected(photo):
    with pytest.raises(ValueError, match="background"):
        make_heads(background=photo)
