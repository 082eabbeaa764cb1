"""What the hooks see of unmodified scripts."""

from pathlib import Path

import pytest
from support import PYTHON, other_pythons, recorded

START_METHODS = ["fork", "spawn", "forkserver"]
CHAIN = {"read->decode": (60, 60), "decode->write": (60, 60)}


def moves(report):
    return {name: (channel["puts"], channel["gets"]) for name, channel in report.channels.items()}


def hooked_stages(report):
    """On a busy machine a new Python may be sampled before its hooks have loaded."""
    return set(report.stages) - {"python"}


@recorded(live=True)
@pytest.mark.parametrize("kind", ["Queue(4)", "LifoQueue(4)", "PriorityQueue(4)", "SimpleQueue()"])
def test_each_kind_of_queue_is_a_channel(sw, kind):
    report = sw.record(f"from work import *; chain(decoding=nap, items=60, make=lambda: queue.{kind})")
    assert moves(report) == CHAIN
    assert report.channels["read->decode"]["capacity"] == (4 if "4" in kind else None)
    if sw.is_recorded:
        assert report.stages["write"]["time"]["starved"] > 0.8


@recorded(live=True)
def test_a_subclass_with_storage_of_its_own_is_counted(sw):
    report = sw.record("""
        from work import *
        class Bag(queue.Queue):
            def _init(self, maxsize): self.items = set()
            def _qsize(self): return len(self.items)
            def _put(self, item): self.items.add(item)
            def _get(self): return self.items.pop()
        chain(decoding=nap, items=60, make=lambda: Bag(4))
    """)
    assert moves(report) == CHAIN
    if sw.is_recorded:
        assert report.channels["read->decode"]["mean_fill_pct"] > 70


@recorded(live=True)
@pytest.mark.parametrize(
    ("method", "kind"),
    [*((method, "Queue(4)") for method in START_METHODS), ("fork", "JoinableQueue(4)"), ("fork", "SimpleQueue()")],
)
def test_processes_are_stages_and_their_queues_channels(sw, method, kind):
    report = sw.record(f"""
        import multiprocessing
        from work import *
        if __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            chain(decoding=nap, items=200, replicas=2, make=lambda: context.{kind}, start=context.Process)
    """)
    assert moves(report) == dict.fromkeys(CHAIN, (200, 200))
    assert hooked_stages(report) == {"main", "read", "decode", "write"}
    if sw.is_recorded:
        assert report.stages["decode"]["replicas"] == 2
        assert report.verdict == ("stage_wait", "decode")


@recorded(live=True)
def test_a_managers_queue_is_a_channel(sw):
    report = sw.record("""
        import multiprocessing
        from work import *
        with multiprocessing.Manager() as manager:
            chain(decoding=nap, items=60, make=manager.Queue, start=multiprocessing.Process)
    """)
    assert moves(report) == CHAIN
    if sw.is_recorded:
        assert report.verdict == ("stage_wait", "decode")


@recorded(live=True)
@pytest.mark.parametrize(
    ("pool", "use"),
    [
        *((f"get_context('{method}').Pool(2)", "pool.map(nap, items)") for method in START_METHODS),
        ("Pool(2, maxtasksperchild=50)", "list(pool.imap_unordered(nap, items))"),
        ("Pool(2)", "list(pool.imap(nap, items, chunksize=7))"),
        ("Pool(2)", "pool.starmap(nap, zip(items))"),
        ("ThreadPool(2)", "[each.get() for each in [pool.apply_async(nap, (item,)) for item in items]]"),
        ("ThreadPoolExecutor(2)", "list(pool.map(functools.partial(nap), items))"),
        ("ThreadPoolExecutor(2)", "[each.result() for each in as_completed([pool.submit(nap) for _ in items])]"),
        ("ProcessPoolExecutor(2)", "list(pool.map(nap, items, chunksize=5))"),
        *(
            (f"ProcessPoolExecutor(2, get_context('{method}'))", "list(pool.map(nap, items))")
            for method in START_METHODS
        ),
    ],
)
def test_work_in_a_pool_is_a_stage_named_after_its_function(sw, pool, use):
    report = sw.record(f"""
        import functools
        from concurrent.futures import *
        from multiprocessing import Pool, get_context
        from multiprocessing.pool import ThreadPool
        from work import nap
        if __name__ == "__main__":
            items = range(200)
            with {pool} as pool:
                {use}
    """)
    assert hooked_stages(report) == {"main", "nap"}
    assert moves(report) == {"main->nap": (200, 200), "nap->main": (200, 200)}
    assert report.stages["nap"]["items"] == report["throughput"]["count"] == 200
    if sw.is_recorded:
        assert 100 < report["throughput"]["per_s"] < 260
        assert report.verdict == ("stage_wait", "nap")


@pytest.mark.parametrize(("pool", "module"), [("Pool", "multiprocessing.queues"), ("ThreadPool", "queue")])
def test_a_result_counts_though_its_worker_is_ended_just_after_sending_it(sw, pool, module):
    report = sw.record(f"""
        import time, {module} as queues
        from multiprocessing.pool import Pool, ThreadPool
        class Lingering(queues.SimpleQueue):
            def put(self, item):
                super().put(item)
                is_result = item is not None and len(item) == 3
                time.sleep(60 * is_result)
        queues.SimpleQueue = Lingering
        with {pool}(2) as pool:
            pool.map(abs, range(50), chunksize=25)
    """)
    assert moves(report) == {"main->abs": (50, 50), "abs->main": (50, 50)}


def test_a_result_counts_in_a_pool_with_a_queue_of_its_own(sw):
    report = sw.record("""
        from multiprocessing import Pool, queues
        class Direct(queues.SimpleQueue):
            def put(self, item): self._writer.send(item)
        queues.SimpleQueue = Direct
        pool = Pool(1)
        pool.map(abs, range(50))
        pool.close(), pool.join()
    """)
    assert moves(report) == {"main->abs": (50, 50), "abs->main": (50, 50)}


def test_a_result_that_cannot_be_pickled_counts_once(sw):
    report = sw.record("""
        from concurrent.futures import ProcessPoolExecutor
        def make(): return lambda: None
        with ProcessPoolExecutor(1) as pool:
            try:
                pool.submit(make).result()
            except Exception:
                pass
    """)
    assert moves(report) == {"main->make": (1, 1), "make->main": (1, 1)}


@recorded
def test_a_slow_submitter_is_blamed_and_not_its_pool(sw):
    report = sw.record("""
        from concurrent.futures import ThreadPoolExecutor
        from work import *
        with ThreadPoolExecutor(2) as pool:
            [each.result() for each in [nap() or pool.submit(nothing) for _ in range(100)]]
    """)
    assert report.verdict == ("stage_wait", "main")


@recorded(live=True)
def test_a_slow_generator_under_imap_is_a_stage(sw):
    report = sw.record("""
        from multiprocessing import Pool
        from work import nap
        def listing():
            for item in range(100):
                nap()
                yield item
        with Pool(2) as pool:
            list(pool.imap(abs, listing()))
    """)
    assert moves(report) == {"listing->abs": (100, 100), "abs->main": (100, 100)}
    if sw.is_recorded:
        assert report.verdict == ("stage_wait", "listing")


@recorded(live=True)
def test_stages_are_named_as_their_author_would(sw):
    report = sw.record("""\
        import functools, threading
        from work import nap
        class Reader(threading.Thread):
            def run(self): nap()
        class Writer:
            def run(self): nap()
            def loop(self): nap()
        class Sender:
            def loop(self): nap()
            def __call__(self): nap()
        def main(): nap()
        targets = [functools.partial(nap), Writer().run, Writer().loop, Sender().loop, Sender(), main]
        for thread in [Reader(), *(threading.Thread(target=each) for each in [lambda: nap(), *targets])]:
            thread.start()
            thread.join()
    """)
    assert set(report.stages) == {
        "main",
        "Reader",
        "job.py:13",
        "nap",
        "Writer",
        "loop",
        "Sender.loop",
        "Sender",
        "main()",
    }
    if sw.is_recorded:
        assert report.stages["main"]["time"]["outside"] < 0.3, "its joins are waits"


@recorded(live=True)
@pytest.mark.parametrize("lock", ["threading.RLock()", "multiprocessing.Lock()"])
def test_other_contended_locks_are_waits_too(sw, lock):
    report = sw.record(f"""
        import multiprocessing
        from work import *
        lock = {lock}
        def guarded():
            lock.acquire(timeout=5)
            nap()
            lock.release()
            time.sleep(0.001)
        chain(decoding=guarded, replicas=3, items=60)
    """)
    assert report.stages["decode"]["time"]["lock"] > (0.3 if sw.is_recorded else 0)


def test_a_subclass_that_puts_by_itself_is_counted_once(sw):
    report = sw.record("""
        from work import *
        class Direct(queue.Queue):
            def put(self, item):
                with self.mutex:
                    self._put(item)
                    self.not_empty.notify()
            def get(self): return super().get()
        chain(items=60, make=Direct)
    """)
    assert moves(report) == CHAIN


def test_every_item_of_a_hot_queue_is_counted(sw):
    report = sw.record("""
        import queue, threading
        def produce(items):
            for item in range(300_001): items.put(item)
        items = queue.SimpleQueue()
        threading.Thread(target=produce, args=(items,)).start()
        for _ in range(300_001): items.get()
    """)
    assert (moves(report), report["quality"]["dropped_events"]) == ({"produce->main": (300_001, 300_001)}, 0)


def test_every_item_of_a_hot_asyncio_queue_is_counted(sw):
    report = sw.record("""
        import asyncio
        async def produce(items):
            for item in range(20_000): await items.put(item)
        async def consume(items):
            for _ in range(20_000): await items.get()
        async def main():
            items = asyncio.Queue(100)
            # A getter that is cancelled after its wake-up passes its turn on, and moves no item.
            async def consume_once(): await items.get()
            consume_once.__code__ = consume_once.__code__.replace(co_name="consume")
            cancelled = asyncio.create_task(consume_once())
            await asyncio.sleep(0)
            producer = asyncio.create_task(produce(items))
            await asyncio.sleep(0)
            cancelled.cancel()
            await asyncio.gather(producer, consume(items))
        async def serve():
            async with await asyncio.start_server(print, "127.0.0.1", 0):
                await asyncio.sleep(0.1), await main()
        asyncio.run(serve())
    """)
    assert moves(report) == {"produce->consume": (20_000, 20_000)}
    assert report["server"]["queues"][0]["count"] == 20_000


def test_a_pools_function_is_named_through_partials_contexts_and_shared_code(sw):
    report = sw.record("""
        import asyncio, concurrent.futures, functools
        def logged(function):
            @functools.wraps(function)
            def wrapper(): function()
            return wrapper
        @logged
        def first(): pass
        @logged
        def second(): pass
        def third(_): pass
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            for function in [first, second, functools.partial(third, 1)] * 3:
                pool.submit(function).result()
        asyncio.run(asyncio.to_thread(third, 1))
    """)
    assert [report.stages[name]["items"] for name in ("first", "second", "third")] == [3, 3, 4]


def test_a_queue_for_each_request_does_not_use_up_the_channels(sw):
    report = sw.record("""
        from work import *
        for _ in range(10_000):
            queue.Queue().put(1)
        chain(items=60)
    """)
    assert report.unseen == ""
    assert report.stages["write"]["items"] == 60


@recorded(live=True)
def test_spans_decorate_generators_and_methods_and_can_be_copied(sw):
    report = sw.record("""
        import copy, inspect, pickle, stallwatch, time
        class Loader:
            @stallwatch.span("item")
            @staticmethod
            def items():
                try:
                    while (yield) != "stop": time.sleep(0.05)
                except KeyError:
                    yield "caught"
                return "done"
        assert inspect.isgeneratorfunction(Loader.items)
        items = Loader().items()
        for _ in range(5): next(items); time.sleep(0.1)
        assert (items.throw(KeyError()), next(items, "end")) == ("caught", "end")
        with pickle.loads(pickle.dumps(copy.deepcopy(stallwatch.span("copied")))): pass
    """)
    ranges = {span["name"]: span for span in report["ranges"]}
    assert (ranges["item"]["count"], ranges["copied"]["count"]) == (7, 1)
    if sw.is_recorded:
        assert ranges["item"]["total_ms"] == pytest.approx(200, abs=60)


def test_numbered_spans_leave_names_for_metrics_and_each_limit_is_told(sw):
    report = sw.record("""
        import concurrent.futures, contextlib, stallwatch, sys, warnings
        for number in range(20000):
            with stallwatch.span(f"request {number}"): pass
        stallwatch.log(loss=1)
        with contextlib.ExitStack() as stack:
            for _ in range(300): stack.enter_context(stallwatch.span("deep"))
        sys.stderr = None
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            for number in range(1001):
                warnings.warn(str(number))
                pool.submit(eval(compile("lambda: 0", f"f{number}", "eval")))
    """)
    assert ("loss" in report["metrics"], "request #" in [span["name"] for span in report["ranges"]]) == (True, True)
    assert [part for part in ("256 deep", "warnings past", "given to pools") if part not in report.unseen] == []


def test_the_api_marks_spans_metrics_steps_and_queues(sw):
    source = """
        import asyncio, math, stallwatch, time
        @stallwatch.span("decorated")
        def double(x): return 2 * x
        @stallwatch.span("awaited")
        async def pause(): await asyncio.sleep(0.02)
        stallwatch.stage("trainer")
        own = stallwatch.QueueProbe(8, "own")
        for step in range(5):
            with stallwatch.span("größe"), own.waiting_for_item():
                own.put(3, count=3)
            stallwatch.log(loss=double(step), wild=math.inf, bad="text", step=10 * step)
            stallwatch.step(items=32)
        asyncio.run(pause())
        print(double.__name__)
    """
    assert sw.same_as_bare(PYTHON, sw.script(source)).stdout == "double\n"
    report = sw.report()
    ranges = {span["name"]: span for span in report["ranges"]}
    assert (ranges["größe"]["count"], ranges["decorated"]["count"]) == (5, 5)
    assert ranges["awaited"]["total_ms"] >= 20
    assert [report["metrics"]["loss"][key] for key in ("count", "first", "last", "max", "last_step")] == [
        5,
        0,
        8,
        8,
        40,
    ]
    assert report["metrics"]["wild"]["last"] == "inf"
    assert (report["throughput"]["unit"], report["throughput"]["count"]) == ("step", 5)
    assert report.channels["own"]["puts"] == 15
    assert "'bad'" in report.unseen


def test_without_switches_a_hook_off(sw):
    job = "from work import *; chain(items=9)"
    report = sw.record(job, options=["--without", "Queue,locks"])
    assert (report["channels"], report["quality"]["hooks"]) == ([], ["threading", "messages", "settings"])
    assert sw.record(job, options=["--without=hooks"])["quality"]["hooks"] == []


def test_a_python_child_is_a_stage_named_after_its_script(sw):
    sw.script("import time; time.sleep(0.1)", "helper.py")
    report = sw.record("import subprocess, sys; subprocess.run([sys.executable, 'helper.py'])")
    assert hooked_stages(report) == {"main", "helper.py"}


def start_child_until_listed(sw, child, why):
    launcher = sw.start(f"import os, subprocess, sys; code = 'input()'; print(os.getpid()); subprocess.run({child})")
    sw.report_once(lambda report: why in report.unseen)
    launcher.communicate("\n")
    assert (launcher.returncode, why in sw.report().unseen) == (0, True)


@pytest.mark.parametrize(
    ("child", "why"),
    [
        ("[sys.executable, '-c', code], env={**os.environ, 'PYTHONPATH': '.'}", "PYTHONPATH was replaced"),
        ("[sys.executable, '-c', code], env={}", "its own environment"),
        ("[sys.executable, '-I', '-c', code]", "-I"),
    ],
)
def test_a_child_that_hooks_cannot_reach_is_listed(sw, child, why):
    start_child_until_listed(sw, child, why)
    assert "Not seen" in sw("report").stdout


def test_a_python_that_is_slow_to_start_is_not_listed(sw):
    sw.env["PYTHONUSERBASE"] = str(sw.folder / "user")
    packages = Path(sw.bare(PYTHON, "-m", "site", "--user-site").stdout.strip())
    packages.mkdir(parents=True)
    (packages / "slow.pth").write_text("import time; time.sleep(1)\n")
    report = sw.record("pass")
    assert report["run"]["wall_s"] >= 1
    assert "only sampled" not in report.unseen


def test_a_container_is_listed(sw):
    contained = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if sw.bare(*contained, "true").returncode != 0:
        pytest.skip("cannot make namespaces")
    start_child_until_listed(sw, f"[*{contained}, sys.executable, '-c', code]", "container")


@pytest.mark.parametrize("is_idle", [False, pytest.param(True, marks=pytest.mark.soak)])
@pytest.mark.parametrize("version", other_pythons())
def test_any_python_from_3_10_is_hooked_and_an_older_one_is_left_alone(sw, version, is_idle):
    python = other_pythons()[version]
    if tuple(map(int, version.split("."))) < (3, 10):
        sw.same_as_bare(python, "-c", "import sys, threading; print(sys.path); sys.exit(3)")
        assert sw.report()["quality"]["hooks"] == []
        return
    job = sw.script("""
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        from multiprocessing import Pool
        from work import *
        if __name__ == "__main__":  # From 3.14 a pool's workers import this file.
            for make in (ProcessPoolExecutor, Pool, ThreadPoolExecutor):
                with make(1) as pool:
                    list(pool.map(abs, range(200)))
            for make in (queue.Queue, queue.SimpleQueue):
                chain(decoding=lambda: python_work(0.01), items=30, replicas=3, make=make)
    """)
    report = sw.record_command(python, job)
    # There are enough of these for the interpreter to specialize the calls that we hook.
    assert moves(report) == {"main->abs": (600, 600), "abs->main": (600, 600), **CHAIN}
    assert report.stages["decode"]["gil_share"] > (0.4 if is_idle else 0)
    assert report["run"]["versions"]["python"].startswith(version)


def test_the_pool_that_loads_a_models_weights_is_no_stage(sw):
    report = sw.record("""
        from concurrent.futures import ThreadPoolExecutor
        def _job(_): pass
        def own(_): pass
        _job.__module__ = "transformers.core_model_loading"
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(_job, range(20))), list(pool.map(own, range(5)))
    """)
    assert (report.stages["own"]["items"], "_job" in report.stages) == (5, False)


@pytest.mark.parametrize("depth", [200, 400])
def test_a_stack_that_is_cut_gets_a_message(sw, depth):
    report = sw.record(f"""
        from work import python_work
        def descend(left): return descend(left - 1) if left else python_work(1.5)
        descend({depth})
    """)
    assert ("outer frames" in report.unseen) == (depth > 256)
