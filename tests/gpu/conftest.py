import pytest
from check import Machine
from support import BUILT


class MachineUnderTest(Machine):
    """Calls stallwatch through `sw`, so that a recorded test gets its stored runs."""

    def __init__(self, sw):
        super().__init__(sw.folder, sw.env, BUILT / "workload", backend="pretend_gpu")
        self.sw = sw

    def call(self, *command, status=0):
        done = self.sw(*command[1:]) if command[0] == "stallwatch" else self.sw.bare(*command)
        assert done.returncode == status, done.stderr
        return done.stdout

    def quirks(self, *names):
        self.env["STAND_IN"] = ",".join(names)


@pytest.fixture
def gpu(sw):
    """Provides a machine with a mock driver, CUPTI and NVML. `quirks(...)` changes how the mocks behave."""
    sw.env.update(LD_LIBRARY_PATH=str(BUILT / "stand_ins"), STAND_IN_STATE=str(sw.folder / "gpu"))
    sw.env.pop("CUDA_VISIBLE_DEVICES", None)
    return MachineUnderTest(sw)
