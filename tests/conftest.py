import pytest

from dicom_node.service.pipeline.workers import Workers


@pytest.fixture(scope="session")
def pool():
    """One warm worker for all tests, since each new one spends seconds on imports."""
    with Workers(1, timeout_seconds=600, niceness=0) as workers:
        yield workers
