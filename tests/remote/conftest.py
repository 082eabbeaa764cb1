import pytest
from daemons import SshServer
from project import Project
from runpod_stand_in import RunPod


@pytest.fixture
def project(tmp_path):
    made = Project(tmp_path)
    yield made
    made.clean_up()


@pytest.fixture
def box(tmp_path, project):
    server = SshServer(tmp_path / "box")
    project.aim(host="box", ssh=["ssh", "-F", str(server.config)], timeout="5s")
    yield server
    server.close()


@pytest.fixture
def cloud(tmp_path, project):
    stand_in = RunPod(tmp_path / "cloud")
    project.aim_at_pods(stand_in)
    yield stand_in
    stand_in.close()
    assert stand_in.breaches == []
