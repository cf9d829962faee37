import numpy as np
import pytest
from skimage import data

from sksrt import QuadtreeARSegmenter


@pytest.fixture(scope="session")
def photograph():
    """A 96×128 crop, with sky, coat and camera, that the segmenter was not fitted on."""
    return np.ascontiguousarray(data.camera()[90:186, 190:318])


@pytest.fixture(scope="session")
def segmenter():
    """Fitted on grey photographs. Tests must not change it."""
    images = [data.astronaut()[::2, ::2, 1], data.coins()[:256, :256]]
    return QuadtreeARSegmenter(random_state=0).fit(images)
