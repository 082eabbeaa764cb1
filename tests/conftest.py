import signal

import pytest
import recordings
from support import Stallwatch

from devtool import wheel

HAS_PASSED = pytest.StashKey[bool]()


def pytest_addoption(parser):
    parser.addoption(
        "--record",
        choices=["keep", "discard"],
        help="run only the recorded tests, on new recordings; keep stores those on which the test passes",
    )


def pytest_configure(config):
    # A shell starts a background command with these ignored, and the tests' jobs would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    if config.option.record:
        recordings.prepare_process()


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("recorded"):
        metafunc.parametrize("sw", ["recorded", "live"] if marker.kwargs.get("live") else ["recorded"], indirect=True)


def mode_and_case(item):
    """Splits the id of a test marked `recorded` into "recorded" or "live", and the id of its own parameters."""
    mode, _, case = item.callspec.id.partition("-") if item.get_closest_marker("recorded") else (None, "", "")
    return mode, case


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        mode, case = mode_and_case(item)
        if config.option.record:
            return mode == "recorded"
        return mode != "live" or (live := item.get_closest_marker("recorded").kwargs["live"]) is True or case in live

    items[:] = filter(is_wanted, items)
    # Tests that share a fixture go to one worker, so that it is made once.
    for item in items:
        fixtures = (each[-1] for each in item._fixtureinfo.name2fixturedefs.values())
        ours = (each for each in fixtures if not each.func.__module__.startswith(("_pytest", "xdist", "anyio")))
        shared = [each.argname for each in ours if each.scope != "function"]
        if shared and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(min(shared)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    item.stash[HAS_PASSED] = True
    return result


@pytest.fixture
def sw(request, tmp_path):
    item, record = request.node, request.config.option.record
    mode, case = mode_and_case(item)
    if mode == "recorded":
        kind = recordings.Recording if record else recordings.Replaying
        stallwatch = kind(tmp_path, recordings.folder_of(item.path.stem, item.originalname, case))
    else:
        stallwatch = Stallwatch(tmp_path)
    yield stallwatch
    stallwatch.clean_up()
    if record == "keep" and HAS_PASSED in item.stash:
        stallwatch.keep()


@pytest.fixture(scope="session")
def built_wheel():
    return wheel.make()
