import pytest
from hypothesis import HealthCheck, settings

from clfuse.runtime.oclgrind import oclgrind

pytest.register_assert_rewrite("support")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def simulator():
    with oclgrind(time_limit=300) as found:
        assert found, "These tests need Oclgrind: `apt install oclgrind`, or pyopencl[oclgrind]."
        yield found
