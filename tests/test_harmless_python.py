"""A Python job cannot tell that it is hooked, and no fault of a hook reaches it."""

import pytest
from support import PYTHON, recorded


def same(sw, source, *flags):
    return sw.same_as_bare(PYTHON, *flags, sw.script(source))


@pytest.mark.parametrize("own", [None, "VALUE = 'mine'", "raise ValueError('broken')", "import missing_module"])
def test_the_users_sitecustomize_and_path_hold(sw, own):
    (sw.folder / "lib").mkdir()
    sw.env["PYTHONPATH"] = str(sw.folder / "lib")
    if own:
        sw.script(own, "lib/sitecustomize.py")
    result = same(sw, "import sys; print(sys.path, getattr(sys.modules.get('sitecustomize'), 'VALUE', None))")
    assert ("mine" in result.stdout) == (own == "VALUE = 'mine'")
    assert "python" in sw.report()["run"]["versions"]


def test_nothing_is_imported_that_the_job_did_not_ask_for(sw):
    job = "import sys; print(sorted(m for m in sys.modules if not m.startswith(('_stallwatch', '__future__'))))"
    sw.same_as_bare(PYTHON, "-c", job)


def test_hooked_classes_subclass_pickle_and_inspect_as_before(sw):
    result = same(
        sw,
        """
        import copy, inspect, multiprocessing.pool, pickle, queue, threading
        from concurrent.futures import Future
        from unittest import mock

        class Saved(queue.Queue):
            def __reduce__(self): return Saved, (), list(self.queue)
            def __setstate__(self, items): [self.put(item) for item in items]
        class Worker(threading.Thread):
            def join(self): return super().join(), "joined"

        saved = Saved(); saved.put(1)
        print(pickle.dumps(saved), copy.deepcopy(saved).get(), sorted(vars(saved)))
        worker = Worker(); worker.start(); print(worker.join(), sorted(vars(worker)))
        for function in (threading.Thread.join, Future.result, queue.Queue.__init__, multiprocessing.pool.Pool.imap):
            assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
            print(pickle.dumps(function), inspect.signature(function), inspect.isfunction(function), function.__doc__)
            print(inspect.getsourcefile(function), function.__qualname__)
        print(inspect.signature(queue.Queue), inspect.signature(worker.start), inspect.ismethod(worker.start))
        print(type(threading.Lock()), type(threading.RLock()), queue.SimpleQueue, queue.__loader__.__dict__.keys())
        print(mock.create_autospec(threading.Thread)().join(1) is not None)
        try:
            pickle.dumps(queue.Queue())
        except TypeError as error:
            print(error)
        """,
    )
    assert result.returncode == 0, result.stderr


def test_hooked_methods_can_be_weakly_referenced(sw):
    source = "import threading, weakref; thread = threading.Thread(); print(weakref.WeakMethod(thread.join)().__name__)"
    assert same(sw, source).stdout == "join\n"


def test_naming_a_stage_runs_none_of_the_jobs_code(sw):
    source = """
        import concurrent.futures, multiprocessing.pool, threading
        class Remote:
            def __getattr__(self, name): print("asked for", name); return self
            def __call__(self, *_): pass
        concurrent.futures.ThreadPoolExecutor().submit(Remote()).result()
        multiprocessing.pool.ThreadPool(1).map(Remote(), [1])
        threading.Thread(target=Remote(), args=[Remote()], name="given").start()
    """
    assert same(sw, source).stdout == ""
    assert "Remote" in sw.report().stages


def test_dropped_pools_and_waits_for_futures_are_freed(sw):
    job = sw.script("""
        import concurrent.futures as futures, gc, multiprocessing.pool, threading, time, weakref
        with multiprocessing.pool.ThreadPool(1) as pool:
            pool.map(abs, [1])
        pool = weakref.ref(pool)
        with futures.ThreadPoolExecutor(1) as executor:
            for _ in range(50):
                futures.wait([executor.submit(time.sleep, 0.001)])
        gc.collect()
        print(pool(), sum(isinstance(each, threading.Event) for each in gc.get_objects()) < 20)
    """)
    assert sw.same_as_bare(PYTHON, job).stdout == "None True\n"


def test_a_dropped_queue_frees_its_items_at_once(sw):
    source = """
        import gc, queue
        gc.disable()
        class Item:
            def __del__(self): print("freed")
        for kind in (queue.Queue, queue.SimpleQueue):
            kind().put(Item())
            print("after")
    """
    assert same(sw, source).stdout == "freed\nafter\n" * 2


@pytest.mark.parametrize(
    "failure",
    [
        "queue.Queue().get(timeout=0.01)",
        "queue.SimpleQueue().get(block=False)",
        "queue.Queue(1, 2)",
        "multiprocessing.Queue().get(timeout=0.01)",
        "multiprocessing.Queue().put()",
        "threading.RLock().acquire(timeout=-5)",
        "threading.Lock().release()",
        "threading.Thread().join()",
        "t = threading.Thread(target=lambda: 1 / 0); t.start(); t.join()",
        "p = multiprocessing.Process(target=lambda: 1 / 0); p.start(); p.join()",
        "futures.ThreadPoolExecutor().submit(lambda: 1 / 0).result()",
        "futures.ProcessPoolExecutor(1).submit(int, 'x').result()",
        "multiprocessing.Pool(1).map(int, ['x'])",
        "signal.setitimer(signal.ITIMER_REAL, 0.05); queue.Queue().get()",
        "signal.setitimer(signal.ITIMER_REAL, 0.05); threading.Event().wait()",
        "threading.Thread(target=warnings.warn, args=('careful', UserWarning, 3)).start()",
    ],
)
def test_tracebacks_and_warnings_are_the_same_to_the_letter(sw, failure):
    result = same(
        sw,
        f"""
        import multiprocessing, queue, signal, threading, warnings
        from concurrent import futures
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        {failure}
        """,
    )
    assert "Traceback" in result.stderr or "careful" in result.stderr


def test_an_exception_from_a_signal_handler_inside_a_hook_belongs_to_the_job(sw):
    report = sw.record("""
        import concurrent.futures, signal, sys, traceback
        def give_up(number, frame): raise TimeoutError
        signal.signal(signal.SIGUSR1, give_up)
        class Task:
            @property
            def __name__(self): signal.raise_signal(signal.SIGUSR1)  # our hook asks for it
        try:
            concurrent.futures.ThreadPoolExecutor().submit(Task())
            sys.exit("swallowed")
        except TimeoutError:
            assert "stallwatch/hooks" not in traceback.format_exc()
    """)
    assert report.unseen == ""


def test_a_hook_that_fails_turns_itself_off_and_says_so(sw):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        class Odd:
            @property
            def __name__(self): raise RuntimeError("no attributes here")
            def __call__(self): return 5
        print([ThreadPoolExecutor().submit(Odd()).result() for _ in range(3)])
    """
    assert same(sw, source).stdout == "[5, 5, 5]\n"
    assert "failed and is off: RuntimeError('no attributes here')" in sw.report().unseen


def test_a_library_that_a_hook_does_not_fit_costs_only_that_hook(sw):
    sw.script("NAME = 'not the standard one'", "queue.py")
    assert same(sw, "import queue; print(queue.NAME)").returncode == 0
    assert "the queue hook does not fit" in sw.report().unseen


def test_hundreds_of_forks_from_a_threaded_job_all_exit(sw):
    report = sw.record("""
        import os, stallwatch, threading, warnings
        warnings.simplefilter("ignore")
        def chatter():
            while True:
                with stallwatch.span("parent"): os.getpid(); threading.Event().wait(0.0002)
        threading.Thread(target=chatter, daemon=True).start()
        for _ in range(300):
            if (pid := os.fork()) == 0:
                with stallwatch.span("child"): pass
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == 0
    """)
    assert {span["name"]: span["count"] for span in report["ranges"]}["child"] == 300


def test_a_fork_draws_no_warning_about_threads(sw):
    assert same(sw, "import os, queue; os.fork() or os._exit(0); os.wait()", "-Werror").stderr == ""


def test_recording_outlasts_closed_descriptors_a_cleared_environment_and_thousands_of_threads(sw):
    report = sw.record("""
        import os, stallwatch, threading
        os.closerange(3, 1000)
        os.environ.clear()
        for _ in range(5000):
            thread = threading.Thread(target=stallwatch.span("brief")(os.getpid))
            thread.start()
            thread.join()
    """)
    assert report["ranges"][0]["count"] == 5000


def test_recording_goes_on_across_an_exec(sw):
    sw.script("from work import *; chain(items=9)", "second.py")
    report = sw.record("import os, sys; os.execv(sys.executable, [sys.executable, 'second.py'])")
    assert set(report.stages) == {"main", "read", "decode", "write"}


def test_a_run_inside_a_run_records_the_job_once(sw):
    job = sw.script("from work import *; chain(items=9)")
    assert sw("run", "--name=outer", "--", sw.command, "run", "--name=inner", "--", PYTHON, job).returncode == 0
    assert sw.report("inner")["throughput"]["count"] == 9
    assert sw.report("outer")["run"]["state"] == "finished"


def test_an_inner_run_is_no_hang_and_no_stage_of_the_outer(sw):
    inner = sw.script("import stallwatch, time\nfor _ in range(30): time.sleep(0.1); stallwatch.step()", "inner.py")
    outer = f"""
        import stallwatch, subprocess, sys
        stallwatch.step()
        subprocess.run([{sw.command!r}, "run", "--quiet", "--", sys.executable, {inner!r}])
    """
    result = sw("run", "--name=outer", "--stop-if=hang=1s", "--", PYTHON, sw.script(outer))
    assert result.returncode == 0
    assert "stallwatch: --stop-if hang=1s cannot see into the nested `stallwatch run`" in result.stderr
    report = sw.report("outer")
    assert "inside this one" in report.unseen
    assert [name for name in report.stages if name.startswith(("sw-", "stallwatch"))] == []


@recorded
def test_the_children_of_a_shim_are_no_stage(sw):
    shim = (
        """for n in 1 2 3 4 5 6; do "$0" -S -c 'sum(range(10**6))'; done; exec "$0" -c 'import time; time.sleep(2)' """
    )
    assert sw("run", "--", "sh", "-c", shim, PYTHON).returncode == 0
    assert sw.report().verdict == ("stage_wait", "main")
