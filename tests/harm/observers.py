"""Mocks, tracers and the garbage collector count the same as they do unwatched."""

import asyncio
import concurrent.futures as futures
import contextlib
import cProfile
import gc
import http.server
import multiprocessing
import multiprocessing.pool
import pstats
import queue
import sys
import threading
import time
from unittest import mock

from cases import run_all


async def pass_an_item():
    items = asyncio.Queue()
    await items.put(1)
    return await items.get()


def use_queues():
    for items in (queue.Queue(), queue.SimpleQueue()):
        items.put(1), items.get()
    asyncio.run(pass_an_item())


def use_everything():
    use_queues()
    items = multiprocessing.SimpleQueue()
    items.put(1), items.get()
    with futures.ThreadPoolExecutor(1) as executor:
        futures.wait([executor.submit(time.sleep, 0.001)])
    with multiprocessing.pool.ThreadPool(1) as pool:
        pool.map(abs, [1])
    pool.join()
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server:
        server.timeout = 0
        server.handle_request()


def case_mocked_functions():
    use_everything()
    names = ["time.monotonic_ns", "time.perf_counter", "time.perf_counter_ns", "time.time_ns", "os.fstat", "os.listdir"]
    with contextlib.ExitStack() as stack:
        mocks = [stack.enter_context(mock.patch(name)) for name in (*names, "os.path.basename")]
        use_everything()
        threading.Thread(target=lambda: None).start()
        import socketserver  # noqa: F401
    return [each.call_count for each in mocks]


def case_a_mocked_method_is_restored():
    before = queue.Queue.put
    with mock.patch.object(queue.Queue, "put", autospec=True) as put:
        queue.Queue().put(1)
    return put.call_count, queue.Queue.put is before


def case_traced_files():
    files = set()
    for install in (sys.settrace, sys.setprofile, threading.settrace):
        install(lambda frame, *_: files.add(frame.f_code.co_filename))
        use_everything()
        import concurrent.futures.process  # noqa: F401

        install(None)
    return [file for file in files if "/stallwatch/" in file and file != __file__], queue.__file__ in files


def case_a_profile():
    with cProfile.Profile() as profile:
        use_queues()
    return {
        (name, row[0]) for (file, _, name), row in pstats.Stats(profile).stats.items() if file == queue.__file__
    } >= {
        ("put", 1),
        ("get", 1),
    }


def case_cycles():
    def garbage_of(work):
        work()
        gc.collect()
        gc.disable()
        for _ in range(20):
            work()
        gc.enable()
        return gc.collect()

    with futures.ThreadPoolExecutor(1) as executor, multiprocessing.pool.ThreadPool(1) as pool:
        return [
            garbage_of(use_queues),
            garbage_of(lambda: futures.wait([executor.submit(time.sleep, 0.001)])),
            garbage_of(lambda: list(futures.as_completed([executor.submit(time.sleep, 0.001)]))),
            garbage_of(lambda: pool.apply(abs, (1,))),
        ]


class Ring(queue.Queue):
    def put(self, item):
        with self.mutex:
            self._put(item)
            self.not_empty.notify()


class Finalized:
    def __del__(self, say=print):
        say("finalized at exit")


Ring().put(1)
kept = Finalized()
run_all()
