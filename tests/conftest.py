import pytest
from support import Stallwatch


@pytest.fixture
def sw(tmp_path):
    stallwatch = Stallwatch(tmp_path)
    yield stallwatch
    stallwatch.clean_up()
