import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """Each core has a pytest worker already."""
    with threadpool_limits(1):
        yield
