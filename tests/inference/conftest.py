import platform

import pytest

from devtool import environment


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def with_openvino(sw):
    """Jobs and commands get a runtime that has two providers, and remember nothing from other tests."""
    if platform.machine() != "x86_64":
        pytest.skip("OpenVINO's runtime is built for x86 alone")
    folder = environment.openvino()
    sw.env["PYTHONPATH"] += f":{folder}"
    sw.env |= {"STALLWATCH_ONNXRUNTIME": str(folder / "onnxruntime"), "XDG_CACHE_HOME": str(sw.folder / "cache")}
