import numpy as np
import pytest

from sksrt.datasets import make_noisy_digits, noisy_digits_log_likelihood


def test_noise_flips_pixels_of_digits_at_25_places():
    (clean, y), (noisy, _) = make_noisy_digits(300, 0, 0), make_noisy_digits(300, 0.2, 0)
    assert clean.shape == (3000, 14, 11)
    assert len(np.unique(clean[y == 4], axis=0)) == 25
    assert np.mean(clean != noisy) == pytest.approx(0.2, abs=0.003)
    np.testing.assert_allclose(
        noisy_digits_log_likelihood(clean, 0)[np.arange(3000), y], -np.log(25)
    )
