import pytest
from check import Machine
from support import BUILT


@pytest.fixture
def gpu(sw):
    """A machine whose driver, CUPTI and NVML are the stand-ins. Its `quirks(...)` sets theirs."""
    sw.env.update(LD_LIBRARY_PATH=str(BUILT / "stand_ins"), STAND_IN_STATE=str(sw.folder / "gpu"))
    sw.env.pop("CUDA_VISIBLE_DEVICES", None)
    machine = Machine(sw.folder, sw.env, BUILT / "workload", backend="pretend_gpu")
    machine.quirks = lambda *names: sw.env.update(STAND_IN=",".join(names))
    return machine
