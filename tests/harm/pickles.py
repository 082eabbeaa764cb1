"""What the job holds pickles, copies and inspects as it does unwatched, after it has been used."""

import asyncio
import collections.abc
import concurrent.futures as futures
import copy
import importlib.util
import inspect
import multiprocessing
import multiprocessing.pool
import pickle
import queue
import socketserver
import sys
import threading
import warnings

import cloudpickle
import dill
import requests
import tqdm
from cases import digest, outcome, run_all


def every_way(thing):
    pickles = [outcome(lambda module=module: digest(module.dumps(thing))) for module in (pickle, dill, cloudpickle)]
    return pickles, outcome(lambda: type(copy.deepcopy(thing))), outcome(lambda: sorted(vars(thing)))


def case_queues():
    used = [kind() for kind in (queue.Queue, queue.LifoQueue, queue.PriorityQueue, queue.SimpleQueue, asyncio.Queue)]
    for items in used:
        items.put_nowait(1), items.put_nowait(2), items.get_nowait()
    assert dill.loads(dill.dumps(used[0])).get() == 2
    return [every_way(each) for each in (*used, used[0].not_empty, used[0].put)], type(used[0].not_full)


def case_clients():
    session = requests.Session()
    pool = session.get_adapter("http://127.0.0.1").poolmanager.connection_from_url("http://127.0.0.1")
    return every_way(session), every_way(pool.pool)


def case_pipes():
    items = multiprocessing.SimpleQueue()
    items.put(1), items.get()
    return sorted(vars(items)), sorted(vars(items._reader)), b"stallwatch" in cloudpickle.dumps(items._reader)


def case_results_that_were_not_collected():
    with futures.ThreadPoolExecutor(1) as executor:
        future = executor.submit(abs, -1)
    with multiprocessing.pool.ThreadPool(1) as pool:
        result, iterator = pool.apply_async(abs, (1,)), pool.imap(abs, (each for each in (1, 2)))
        result.wait(), list(iterator)
    return every_way(future), every_way(result), sorted(vars(iterator)), sorted(vars(pool))


def case_threads_and_locks():
    thread = threading.Thread(target=int)
    thread.start(), thread.join()
    return sorted(vars(thread)), [every_way(kind()) for kind in (threading.Event, threading.Semaphore, threading.Lock)]


def case_functions():
    functions = [
        threading.excepthook,
        threading.Thread.join,
        threading.Condition.wait,
        queue.Queue.__init__,
        queue.Queue.put,
        queue.SimpleQueue.get,
        asyncio.Queue.get,
        futures.Future.result,
        multiprocessing.connection.wait,
        multiprocessing.pool.IMapIterator.next,
        socketserver.ThreadingMixIn.process_request,
        warnings._showwarnmsg,
        tqdm.tqdm.close,
    ]
    return [(every_way(each), str(type(each)), each.__doc__, inspect.iscoroutinefunction(each)) for each in functions]


def case_imports():
    spec = importlib.util.find_spec("http.server")
    return every_way(spec), sorted(vars(queue.__loader__)), [type(finder).__name__ for finder in sys.meta_path]


def case_a_lazy_import_stays_lazy():
    spec = importlib.util.find_spec("multiprocessing.managers")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return type(module).__name__, module.SyncManager.__name__, type(module).__name__


def case_bars():
    bar = tqdm.tqdm([1], disable=True)
    return isinstance(iter(bar), collections.abc.Generator), inspect.isgenerator(iter(bar)), sorted(vars(bar))


run_all()
