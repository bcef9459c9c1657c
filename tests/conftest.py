import tempfile
import uuid
from dataclasses import replace

import nbval.kernel
import pytest
from float64 import is_for_lack_of_float64
from hypothesis import HealthCheck, settings
from jupyter_client import KernelManager

from clfuse.core.errors import UnsupportedError
from clfuse.runtime import devices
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


def _on_socket_files(**options):
    """A TCP port that is chosen for a notebook's kernel may be taken before the kernel starts."""
    path = f"{tempfile.gettempdir()}/clfuse-{uuid.uuid4().hex[:8]}"
    return KernelManager(transport="ipc", ip=path, **options)


nbval.kernel.KernelManager = _on_socket_files


@pytest.fixture(scope="session")
def simulator():
    with oclgrind(time_limit=300) as found:
        assert found, "These tests need Oclgrind: `apt install oclgrind`, or pyopencl[oclgrind]."
        yield found


@pytest.fixture
def large_gpu(monkeypatch):
    """A GPU's schedules are plain OpenCL too, so any device can run them."""
    own, facts = devices.target_of, {"kind": "gpu", "compute_units": 132, "vector_bytes": 16}
    monkeypatch.setattr(devices, "target_of", lambda device: replace(own(device), **facts))


@pytest.fixture(params=["own", "large GPU"])
def schedules(request):
    if request.param != "own":
        request.getfixturevalue("large_gpu")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test that needs float64 is skipped, with that reason, on a device that lacks it."""
    try:
        return (yield)
    except (UnsupportedError, AssertionError) as error:
        # The context is the refusal if the test was waiting for another.
        if any(map(is_for_lack_of_float64, (error, error.__context__))):
            pytest.skip("The device lacks float64.")
        raise
