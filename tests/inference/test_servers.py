"""An unmodified FastAPI server under uvicorn, loaded on loopback, and asyncio's queues."""

import contextlib
import http.client
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PYTHON, ROOT, recorded

SERVER = ROOT / "tests" / "jobs" / "server.py"


def serve(sw, route=None, clients=6, loop="asyncio", chore=""):
    """Returns the report, and how many requests were answered."""
    load = route, clients, loop, chore
    count = sw.capture(lambda: start_and_load(sw, *load), SERVER.read_text(), *load)
    report = sw.report()
    assert "hook" not in report.unseen
    assert report["server"]["requests"]["count"] == count
    return report, count


def start_and_load(sw, route, clients, loop, chore):

    def ask(path, seconds=0):
        count, end = 0, time.monotonic() + seconds
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            while count == 0 or time.monotonic() < end:
                connection.request("GET", path)
                response = connection.getresponse()
                assert (response.status, bool(response.read())) == (200, True)
                count += 1
        return count

    command, pipe = [sw.command, "run", "--quiet", "--", PYTHON, SERVER, loop, chore], subprocess.PIPE
    with subprocess.Popen(command, env=sw.env, cwd=sw.folder, stdout=pipe, stderr=pipe, text=True) as server:
        port = int(server.stdout.readline())
        try:
            count = ask("/awaiting")
            if route:
                with ThreadPoolExecutor(clients) as pool:
                    count += sum(pool.map(ask, [route] * clients, [2.5] * clients))
            else:
                time.sleep(2)
        finally:
            ask("/stop")
        assert (server.communicate(), server.returncode) == (("", ""), 0)
    return count + 1


@recorded(live=True)
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_the_line_that_blocks_the_loop_is_named(sw, loop):
    report, _ = serve(sw, "/blocking", loop=loop)
    server = report["server"]
    assert "# holds the loop" in SERVER.read_text().splitlines()[server["blocking_line"]["line"] - 1]
    assert "request waits, p50" in sw("compare", *[report["run"]["name"]] * 2).stdout
    if sw.is_recorded:
        assert report.verdict == ("stage_wait", server["stage"])
        assert server["lag_p99_ms"] > 100
        assert server["requests"]["waiting_p50_ms"] > server["requests"]["service_p50_ms"] > 55
        assert "server.py" in sw("report").stdout


@recorded(live=True)
def test_a_queue_is_a_channel_and_its_slow_consumer_the_cause(sw):
    report, count = serve(sw, "/queued")
    assert report.channels["queued->consume"]["capacity"] == 32
    (queue,) = report["server"]["queues"]
    assert queue["count"] == count - 2
    if sw.is_recorded:
        assert report.verdict == ("stage_wait", "consume")
        for times in (queue, report["server"]["requests"]):
            assert times["waiting_p50_ms"] > 2 * times["service_p50_ms"] > 19
        assert report["server"]["blocking_line"] is None


@recorded
def test_requests_that_take_turns_at_a_lock_are_told_so(sw):
    assert serve(sw, "/locked")[0].verdict[0] == "lock"


@recorded
def test_the_wait_for_a_thread_to_run_a_plain_route_is_no_service(sw):
    report, _ = serve(sw, "/plain")
    requests = report["server"]["requests"]
    assert requests["waiting_p50_ms"] > 1.3 * requests["service_p50_ms"] > 35
    assert (report.verdict[0], report["verdict"]["line"]["function"]) == ("stage_wait", "plain")


@recorded(live=["/model-in-executor"])
@pytest.mark.parametrize("route", ["/model", "/model-in-executor"])
def test_the_wait_for_a_threads_lock_is_no_service(sw, route):
    report, _ = serve(sw, route, clients=2)
    requests = report["server"]["requests"]
    assert requests["service_p50_ms"] > 29
    if sw.is_recorded:
        assert requests["service_p50_ms"] < 42
        assert requests["waiting_p50_ms"] > 18
        assert report.verdict[0] == "lock"
        assert "# holds the lock" in SERVER.read_text().splitlines()[report["verdict"]["line"]["line"] - 1]


@recorded
def test_a_request_whose_threads_wait_for_each_other_is_being_served(sw):
    requests = serve(sw, "/model-thrice", clients=1)[0]["server"]["requests"]
    assert requests["service_p50_ms"] > 85
    assert requests["waiting_p50_ms"] < 10


@recorded
@pytest.mark.parametrize(("route", "chore"), [(None, "tidy"), ("/own-queue", "")], ids=["idle", "keeps up"])
def test_a_server_that_is_idle_or_keeps_up_blames_nothing(sw, route, chore):
    report, _ = serve(sw, route, chore=chore)
    assert (report.verdict, report["findings"]) == (("paced_source", None), [])
    assert report["server"]["is_idle"] == (route is None) == ("idle" in report["verdict"]["summary"])


def test_queues_behave_as_they_do_unwatched(sw):
    job = """
        import asyncio, inspect

        async def main():
            for kind in (asyncio.Queue, asyncio.LifoQueue, asyncio.PriorityQueue):
                queue = kind(2)
                for call in (queue.get_nowait, *[lambda: queue.put_nowait(2)] * 3):
                    try:
                        call()
                    except Exception as error:
                        print(repr(error))
                waiting = asyncio.create_task(queue.put(item=1))
                print(await queue.get(), await waiting, await queue.get(), queue.get_nowait(), vars(queue).keys())
                try:
                    await asyncio.wait_for(queue.get(), 0.01)
                except asyncio.TimeoutError:
                    print(inspect.iscoroutinefunction(queue.get), len(asyncio.all_tasks()))
            await queue.put()

        asyncio.run(main())
    """
    assert "TypeError" in sw.same_as_bare(PYTHON, sw.script(job)).stderr
