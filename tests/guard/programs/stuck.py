"""Programs that would never finish."""

import asyncio
import itertools
import logging.handlers
import multiprocessing
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent import futures

from common import (
    FOREVER_S,
    Training,
    bar,
    compute,
    drain,
    generate,
    http_server,
    in_thread,
    jax_loop,
    lightning_fit,
    loader,
    main,
    map_rows,
    on_two_ranks,
    request,
    table,
    trainer,
    work,
)

import stallwatch

PROGRAMS, program = table()
ONE_STUCK_ITEM = [0.02] * 10 + [FOREVER_S] + [0.02] * 10


def block():
    threading.Event().wait()


def loop_until(get_stuck):
    for number in bar(range(100)):
        work()
        if number == 10:
            get_stuck()


def beat(action):
    def run():
        while True:
            action()
            time.sleep(0.2)

    in_thread(run, daemon=True)


# These programs are stuck in a loop.


@program
def sleeps_in_its_loop():
    loop_until(lambda: time.sleep(FOREVER_S))


@program(heavy=True)
def spins_in_its_loop():
    for number in range(100):
        stallwatch.step()
        if number == 10:
            while True:
                pass


@program
def polls_for_a_file_that_never_comes():
    for number in bar(range(100)):
        while number == 10 and not os.path.exists("never"):
            time.sleep(0.1)


@program
def retries_for_ever_in_a_handler():
    for number in bar(range(100)):
        try:
            1 / (number - 10)
        except ZeroDivisionError:
            time.sleep(FOREVER_S)


@program
def sleeps_in_a_while_loop():
    done = 0
    while done < 100:
        with stallwatch.span("item"):
            time.sleep(FOREVER_S if done == 10 else 0)
        done += 1


@program
def sleeps_between_epochs():
    for epoch in bar(range(10)):
        for _ in range(5):
            stallwatch.step()
        time.sleep(FOREVER_S if epoch == 3 else 0)


@program
def sleeps_in_the_generator_of_its_items():
    rows = (time.sleep(seconds) for seconds in ONE_STUCK_ITEM)
    list(bar(rows))


@program
def sleeps_in_a_loop_that_a_generator_counts():
    def rows():
        yield from bar(ONE_STUCK_ITEM)

    for seconds in rows():
        time.sleep(seconds)


@program
def sleeps_with_a_bar_that_it_moves_itself():
    with bar(total=100) as progress:
        for seconds in ONE_STUCK_ITEM:
            time.sleep(seconds)
            progress.update()


@program
def reads_a_socket_that_it_never_writes():
    server = socket.create_server(("127.0.0.1", 0))
    loop_until(lambda: socket.create_connection(server.getsockname()).recv(1))


@program
def blocks_beside_a_logging_heartbeat():
    records = queue.Queue()
    logging.handlers.QueueListener(records, logging.NullHandler()).start()
    logging.getLogger().addHandler(logging.handlers.QueueHandler(records))
    beat(lambda: logging.warning("alive"))
    loop_until(block)


@program
def blocks_beside_a_heartbeat_through_its_own_queue():
    beats = queue.Queue()
    in_thread(drain, beats, daemon=True)
    beat(lambda: beats.put(0))
    loop_until(block)


@program
def blocks_beside_an_http_heartbeat():
    server = http_server()
    in_thread(server.serve_forever, daemon=True)
    beat(lambda: request(server.server_port))
    loop_until(block)


@program
def sleeps_beside_a_daemon_that_logs_a_metric():
    beat(lambda: stallwatch.log(alive=1))
    loop_until(lambda: time.sleep(FOREVER_S))


@program
def sleeps_beside_a_helper_program():
    subprocess.Popen(["sleep", str(FOREVER_S)])
    loop_until(lambda: time.sleep(FOREVER_S))


@program
def waits_for_a_script_that_is_stuck():
    subprocess.run(f"{sys.executable} {__file__} sleeps_in_its_loop; true", shell=True, check=True)


# These programs are stuck in a pool or a pipeline.


@program
def has_one_endless_item_in_a_pool():
    with multiprocessing.Pool(2) as pool:
        pool.map(time.sleep, ONE_STUCK_ITEM)


@program
def has_one_endless_item_in_an_executor():
    with futures.ThreadPoolExecutor(1) as pool:
        list(pool.map(time.sleep, ONE_STUCK_ITEM))


@program
def has_one_endless_item_behind_a_bar():
    with futures.ProcessPoolExecutor(2) as pool:
        for done in bar(futures.as_completed([pool.submit(time.sleep, each) for each in ONE_STUCK_ITEM])):
            done.result()


@program(heavy=True)
def has_one_endless_item_in_joblib():
    import joblib

    joblib.Parallel(2)(joblib.delayed(time.sleep)(each) for each in ONE_STUCK_ITEM)


def stop_at_fifteen(number):
    time.sleep(FOREVER_S if number == 15 else 0.05)


@program(heavy=True)
def has_a_stuck_streamer():
    generate(stop_at_fifteen)


@program(heavy=True)
def has_a_stuck_jax_loop():
    jax_loop(stop_at_fifteen)


@program(heavy=True)
def has_a_stuck_row_in_a_map():
    map_rows(stop_at_fifteen, workers=None)


def die_at_five(number):
    if number == 5:
        os.kill(os.getpid(), signal.SIGKILL)


@program
def has_lost_a_pool_worker():
    with multiprocessing.Pool(2) as pool:
        pool.map(die_at_five, range(20), chunksize=1)


@program
def has_a_stuck_consumer():
    items = queue.Queue()
    consumer = in_thread(drain, items, time.sleep)
    for item in [*ONE_STUCK_ITEM, None]:
        items.put(item)
    consumer.join()


@program
def has_a_stuck_daemon_worker():
    items = queue.Queue()
    in_thread(drain, items, lambda seconds: (time.sleep(seconds), items.task_done()), daemon=True)
    for item in ONE_STUCK_ITEM:
        items.put(item)
    items.join()


@program
def has_a_stuck_producer_process():
    def produce(items):
        for seconds in ONE_STUCK_ITEM:
            time.sleep(seconds)
            items.put(0)

    items = multiprocessing.Queue()
    multiprocessing.get_context("fork").Process(target=produce, args=(items,)).start()
    drain(items)


# These programs deadlock.


@program
def waits_for_a_producer_that_has_died():
    items = queue.Queue()
    in_thread(lambda: [items.put(0.01 / (10 - number)) for number in range(20)])
    drain(items)


@program
def takes_two_locks_in_both_orders():
    locks, both = [threading.Lock(), threading.Lock()], threading.Barrier(2)

    def take(first, second):
        with first:
            both.wait()
            second.acquire()

    in_thread(take, *locks)
    take(*reversed(locks))


@program
def has_workers_that_lock_each_other_out_beside_a_heartbeat():
    locks, both, items = [threading.Lock(), threading.Lock()], threading.Barrier(2), queue.Queue()

    def take(first, second):
        while True:
            number = items.get()
            both.wait()
            if number >= 10:
                first.acquire()
                both.wait()
                second.acquire()

    for number in range(20):
        items.put(number)
    beat(lambda: logging.info("alive"))
    in_thread(take, *locks)
    in_thread(take, *reversed(locks)).join()


@program
def takes_a_lock_twice_with_a_checkpoint_handler():
    signal.signal(signal.SIGUSR1, lambda *_: None)
    lock = threading.Lock()
    with lock:
        lock.acquire()


@program
def joins_a_child_before_reading_its_result():
    results = multiprocessing.Queue()
    child = multiprocessing.Process(target=results.put, args=(bytes(1 << 20),))
    child.start()
    child.join()


@program
def joins_a_fork_servers_child_before_reading_its_result():
    context = multiprocessing.get_context("forkserver")
    results = context.Queue()
    child = context.Process(target=results.put, args=(bytes(1 << 20),))
    child.start()
    child.join()


@program
def forgets_to_end_its_worker():
    items = queue.Queue()
    in_thread(drain, items)
    for _ in range(10):
        items.put(0.01)


@program
def awaits_an_item_that_never_comes():
    async def consume():
        items = asyncio.Queue()
        for number in range(10):
            items.put_nowait(number)
        while True:
            await items.get()

    asyncio.run(consume())


# These programs are stuck in training.


def train_until(get_stuck):
    training = Training()
    for number in itertools.count():
        training.step()
        if number == 10:
            get_stuck()


@program(heavy=True)
def spins_in_training():
    train_until(lambda: compute(FOREVER_S))


@program(heavy=True)
def blocks_in_training_beside_a_logger_and_a_metrics_server():
    lines = queue.Queue()
    in_thread(drain, lines)
    in_thread(lambda: [lines.put(0) or time.sleep(0.2) for _ in itertools.count()])
    in_thread(http_server().serve_forever, daemon=True)
    train_until(block)


@program(heavy=True)
def retries_for_ever_in_training():
    train_until(lambda: work(FOREVER_S))


@program(heavy=True)
def has_a_stuck_loader_worker():
    training = Training()
    for batch in loader(100, lambda index: index == 40 and time.sleep(FOREVER_S), num_workers=2):
        training.step(batch)


@program(heavy=True)
def has_a_stuck_loader_worker_in_inference():
    model = Training().model.eval()
    for batch in loader(100, lambda index: index == 40 and time.sleep(FOREVER_S), num_workers=2):
        model(batch)


@program(heavy=True)
def has_a_stuck_data_set():
    training = Training()
    for batch in loader(100, lambda index: index == 40 and time.sleep(FOREVER_S)):
        training.step(batch)


@program(heavy=True)
def has_a_rank_that_is_stuck():
    def rank(number, training):
        for step in range(100):
            training.step()
            time.sleep(FOREVER_S if (number, step) == (1, 10) else 0)

    on_two_ranks(rank)


@program(heavy=True)
def has_a_rank_with_a_short_epoch():
    on_two_ranks(lambda number, training: training.run(10 if number == 0 else 100))


@program(heavy=True)
def blocks_in_a_callback_of_trainer():
    import transformers

    class Callback(transformers.TrainerCallback):
        def on_step_end(self, _arguments, state, *_, **__):
            time.sleep(FOREVER_S if state.global_step == 10 else 0)

    trainer(itertools.count, [Callback()], max_steps=100).train()


@program(heavy=True)
def blocks_in_a_step_of_lightning():
    lightning_fit(lambda index: time.sleep(FOREVER_S if index == 10 else 0))


if __name__ == "__main__":
    main(PROGRAMS)
