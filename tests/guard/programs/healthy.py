"""Healthy programs that show no usual progress for longer than the hang rule's duration, and then finish."""

import asyncio
import contextlib
import io
import itertools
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
from multiprocessing.pool import ThreadPool
from pathlib import Path

from common import (
    LONG_S,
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
    outside_port,
    request,
    table,
    trainer,
    work,
)

import stallwatch

PROGRAMS, program = table()
BEATS = int(LONG_S / 0.1)


def steps(count=10):
    for _ in range(count):
        work()
        stallwatch.step()


def ask_outside(seconds):
    with socket.create_connection(("127.0.0.1", outside_port())) as connection:
        connection.sendall(b"%f\n" % seconds)
        connection.recv(1)


# These programs give no signal of progress.


@program
def only_sleeps():
    time.sleep(LONG_S)


@program
def works_after_one_http_request():
    server = http_server()
    in_thread(server.handle_request, daemon=True)
    request(server.server_port)
    work(LONG_S)


@program
def waits_for_a_timer():
    done = threading.Event()
    threading.Timer(LONG_S, done.set).start()
    done.wait()


@program
def waits_for_an_alarm_signal():
    steps()
    done = threading.Event()
    signal.signal(signal.SIGALRM, lambda *_: done.set())
    signal.setitimer(signal.ITIMER_REAL, LONG_S)
    done.wait()


@program
def waits_for_a_coroutine_on_another_thread():
    steps()
    loop = asyncio.new_event_loop()
    in_thread(loop.run_forever, daemon=True)
    asyncio.run_coroutine_threadsafe(asyncio.sleep(LONG_S), loop).result()


# These programs keep working after their main loop.


@program
def works_after_its_steps():
    steps()
    work(LONG_S)


@program(heavy=True)
def computes_after_its_steps():
    steps()
    compute(LONG_S)


@program
def works_after_a_break():
    for number in bar(range(100)):
        work()
        if number == 10:
            break
    work(LONG_S)


@program
def works_after_a_break_with_the_bar_still_open():
    rows = iter(bar(range(100)))
    for number in rows:
        if number == 10:
            break
    time.sleep(LONG_S)


@program
def exports_before_it_breaks():
    for number in range(100):
        stallwatch.step()
        if number == 10:
            time.sleep(LONG_S)
            break


@program
def returns_its_export_after_a_break():
    for number in range(100):
        if number == 10:
            break
        stallwatch.step()
    return work(LONG_S)


@program
def works_after_a_zip():
    for _ in zip(range(10), bar(range(10)), strict=False):
        work()
    work(LONG_S)


@program
def works_after_a_bar_with_no_total():
    rows = list(bar(io.StringIO("1 2\n" * 1000)))
    work(LONG_S * bool(rows))


@program
def works_on_a_comprehension_in_the_same_line():
    work(LONG_S * bool([work() for _ in bar(itertools.islice(itertools.count(), 10))]))


@program
def works_after_a_while_loop():
    done = 0
    while done < 10:
        done += 1
        if done % 2:
            continue
        stallwatch.step()
    time.sleep(LONG_S)


@program
def saves_after_an_exception_left_the_loop():
    try:
        for number in range(100):
            stallwatch.step()
            if number == 10:
                raise FloatingPointError
    except FloatingPointError:
        time.sleep(LONG_S)


@program
def cleans_up_in_a_context_manager():
    @contextlib.contextmanager
    def uploading():
        yield
        time.sleep(LONG_S)

    with uploading():
        for _ in range(10):
            stallwatch.step()


@program
def works_at_exit():
    import atexit

    atexit.register(time.sleep, LONG_S)
    steps()


@program
def runs_its_parts_from_a_list():
    for part in (steps, lambda: time.sleep(LONG_S)):
        part()


@program
def uses_one_helper_for_quick_work_and_then_for_slow():
    def each(durations):
        for seconds in durations:
            time.sleep(seconds)
            stallwatch.step()

    each([0.01] * 10)
    each([LONG_S])


@program
def has_a_slow_first_step():
    stallwatch.log(rows=1)
    for number in range(5):
        time.sleep(LONG_S if number == 0 else 0.01)
        stallwatch.step()


@program
def scores_slowly_after_each_epoch():
    for _epoch in range(2):
        for _ in range(10):
            stallwatch.step()
        time.sleep(LONG_S * 0.7)


@program
def reads_a_file_and_then_works_in_the_first_round():
    for name in ["only"]:
        rows = list(bar(iter(name * 10)))
        time.sleep(LONG_S * bool(rows))


# These programs make progress that records no event.


@program
def updates_a_hidden_bar():
    steps()
    with bar(total=BEATS, disable=True) as progress:
        for _ in range(BEATS):
            time.sleep(0.1)
            progress.update()


@program
def updates_a_bar_that_is_seldom_drawn():
    for _epoch in range(3):
        stallwatch.step()
        with bar(total=BEATS + 1, mininterval=60) as progress:
            for _ in range(BEATS if _epoch == 2 else 2):
                time.sleep(0.1)
                progress.update()


@program
def downloads_slowly_with_a_bar_of_bytes():
    for number in range(4):
        stallwatch.step()
        with bar(unit="B") as progress:
            for _ in range(BEATS if number == 3 else 0):
                time.sleep(0.1)
                progress.update(100)


@program
def slows_down_after_a_million_quick_laps():
    for number in bar(range(300_000 + BEATS)):
        if number >= 300_000:
            time.sleep(0.1)


@program
def slows_down_after_many_quick_items():
    items = queue.SimpleQueue()
    for number in range(200_000 + BEATS):
        items.put(number)
        if items.get() >= 200_000:
            time.sleep(0.1)


@program
def logs_through_a_long_step():
    for number in range(5):
        stallwatch.step()
        for _ in range(BEATS if number == 4 else 0):
            time.sleep(0.1)
            stallwatch.log(accuracy=1)


@program
def uploads_within_its_loop():
    with open(os.devnull, "wb", 0) as far:
        for number in range(5):
            stallwatch.step()
            for _ in range(BEATS if number == 4 else 0):
                far.write(bytes(200_000))
                time.sleep(0.1)


# These programs use pools and queues.


@program
def maps_large_chunks_in_a_pool():
    with multiprocessing.Pool(2) as pool:
        pool.map(time.sleep, [0.01] * BEATS + [0.1] * BEATS, chunksize=BEATS)


@program
def starmaps_large_chunks_in_threads():
    with ThreadPool(2) as pool:
        pool.starmap(work, [(0.01,)] * BEATS + [(0.1,)] * BEATS, chunksize=BEATS)


@program
def maps_large_chunks_in_an_executor():
    with futures.ProcessPoolExecutor(2) as pool:
        list(pool.map(time.sleep, [0.01] * BEATS + [0.1] * BEATS, chunksize=BEATS))


@program
def gives_a_warm_pool_long_tasks():
    with multiprocessing.Pool(2) as pool:
        pool.map(time.sleep, [0.01] * 20)
        pool.map(time.sleep, [LONG_S] * 2)


@program
def submits_one_long_task_after_a_short_one():
    with futures.ThreadPoolExecutor(1) as pool:
        pool.submit(time.sleep, 0.01).result()
        pool.submit(time.sleep, LONG_S).result()


@program
def runs_only_long_tasks():
    with futures.ThreadPoolExecutor(1) as pool:
        list(pool.map(time.sleep, [LONG_S * 0.7] * 2))


@program
def works_beside_an_idle_pool():
    with multiprocessing.Pool(2) as pool:
        pool.map(abs, range(20))
        stallwatch.log(rows=20)
        work(LONG_S)


@program(heavy=True)
def works_after_joblib():
    import joblib

    joblib.Parallel(2)(joblib.delayed(time.sleep)(0.02) for _ in range(20))
    work(LONG_S)


@program(heavy=True)
def gives_warm_joblib_workers_long_tasks():
    import joblib

    joblib.Parallel(2)(joblib.delayed(time.sleep)(0.02) for _ in range(20))
    joblib.Parallel(2)(joblib.delayed(time.sleep)(LONG_S) for _ in range(2))


@program(heavy=True)
def generates_one_long_answer():
    generate(lambda _: time.sleep(LONG_S / 20))
    work(LONG_S)


@program(heavy=True)
def works_after_a_jax_loop():
    jax_loop(lambda _: time.sleep(0.05))
    work(LONG_S)


@program(heavy=True)
def maps_slowly_in_workers():
    map_rows(lambda _: time.sleep(LONG_S / 10))
    work(LONG_S)


@program
def works_after_its_consumer_has_ended():
    items = queue.Queue()
    consumer = in_thread(drain, items)
    for item in [0.01] * 10 + [None]:
        items.put(item)
    consumer.join()
    work(LONG_S)


@program
def works_while_its_consumer_idles():
    items = queue.Queue()
    in_thread(drain, items)
    for item in [0.01] * 10:
        items.put(item)
    time.sleep(LONG_S)
    items.put(None)


@program
def works_while_its_consumer_polls():
    items, done = queue.Queue(), threading.Event()

    def poll():
        while not done.is_set():
            try:
                items.get_nowait()
            except queue.Empty:
                time.sleep(0.05)

    in_thread(poll)
    for item in range(10):
        items.put(item)
    time.sleep(LONG_S)
    done.set()


@program
def leaves_its_prefetcher_blocked():
    items = queue.Queue(2)
    in_thread(lambda: [items.put(number) for number in range(100)], daemon=True)
    for _ in range(10):
        items.get()
    time.sleep(LONG_S)


@program
def waits_while_daemons_work_off_its_backlog():
    items = queue.Queue()
    in_thread(drain, items, lambda seconds: (time.sleep(seconds), items.task_done()), daemon=True)
    for count in (2, 2, 2, BEATS):
        for _ in range(count):
            items.put(0.1)
        items.join()


@program
def waits_for_a_producer_that_has_left_its_loop():
    items = queue.Queue()

    def produce():
        for _ in range(10):
            items.put(0.01)
        work(LONG_S)
        items.put(None)

    in_thread(produce)
    drain(items)


@program
def waits_for_a_filter_that_lets_nothing_through():
    raw, kept = queue.Queue(), queue.Queue()

    def read():
        for number in range(10 + BEATS):
            raw.put(number)
            time.sleep(0.1 if number >= 10 else 0)
        raw.put(None)

    def sift():
        drain(raw, lambda number: number < 10 and kept.put(0.01))
        kept.put(None)

    in_thread(read, daemon=True)
    in_thread(sift, daemon=True)
    drain(kept)


@program
def works_beside_a_slow_reporter():
    done = threading.Event()

    def report():
        while not done.is_set():
            stallwatch.log(alive=1)
            time.sleep(LONG_S * 0.6)

    in_thread(report)
    steps(int(LONG_S * 0.65 / 0.02))
    time.sleep(LONG_S * 0.6)
    done.set()


@program
def waits_for_a_consumer_process_to_write_its_summary():
    def consume(items):
        drain(items)
        time.sleep(LONG_S)

    items = multiprocessing.Queue()
    child = multiprocessing.get_context("fork").Process(target=consume, args=(items,))
    child.start()
    for item in [0.01] * 10 + [None]:
        items.put(item)
    child.join()


# These programs send or serve requests.


def call_twice_with_a_pause(port):
    code = f"from common import *; [request({port}) for _ in range(4)]; time.sleep(LONG_S); request({port})"
    return subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parent)


@program
def serves_http_with_a_lull():
    server = http_server(stallwatch.step)
    call_twice_with_a_pause(server.server_port)
    for _ in range(5):
        server.handle_request()


@program
def serves_from_a_queue_that_a_daemon_server_fills():
    items = queue.Queue()
    server = http_server(lambda: items.put(1))
    in_thread(server.serve_forever, daemon=True)
    call_twice_with_a_pause(server.server_port)
    for _ in range(5):
        items.get()
        stallwatch.step()


@program
def serves_with_asyncio_with_a_lull():
    async def serve():
        calls = asyncio.Queue()

        async def answer(reader, writer):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.0 204 \r\n\r\n")
            writer.close()
            await calls.put(1)

        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        call_twice_with_a_pause(server.sockets[0].getsockname()[1])
        for _ in range(5):
            await calls.get()

    asyncio.run(serve())


@program
def polls_a_folder_for_work():
    inbox = Path("inbox")
    inbox.mkdir()
    for number in range(5):
        (inbox / str(number)).touch()
    began = time.monotonic()
    while time.monotonic() - began < LONG_S:
        if (job := next(inbox.iterdir(), None)) is None:
            time.sleep(0.2)
            continue
        job.unlink()
        stallwatch.step()


@program
def ends_after_an_idle_timeout():
    items = queue.Queue()
    for number in range(5):
        items.put(number)
    with contextlib.suppress(queue.Empty):
        while True:
            items.get(timeout=LONG_S)


# These programs wait for other processes.


@program
def waits_in_its_loop_for_a_server():
    for number in range(5):
        ask_outside(LONG_S if number == 4 else 0)
        stallwatch.step()


@program
def waits_in_its_loop_for_a_task_that_waits_for_a_server():
    with futures.ThreadPoolExecutor(1) as pool:
        for number in range(5):
            pool.submit(ask_outside, LONG_S if number == 4 else 0).result()
            stallwatch.step()


@program
def waits_in_its_loop_for_a_client_thread():
    def ask(seconds, done):
        ask_outside(seconds)
        done.set()

    for number in range(5):
        in_thread(ask, LONG_S if number == 4 else 0, done := threading.Event(), daemon=True)
        done.wait()
        stallwatch.step()


@program
def only_launches_a_program_with_no_hooks():
    done = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: done.set())
    subprocess.Popen(f"sleep {LONG_S}; kill $PPID", shell=True)
    done.wait()


@program
def waits_in_its_loop_for_a_program():
    for number in range(5):
        subprocess.run(["sleep", str(LONG_S if number == 4 else 0)], check=True)
        stallwatch.step()


@program
def reads_in_its_loop_from_a_shell():
    for number in range(5):
        subprocess.check_output(f"sleep {LONG_S if number == 4 else 0}; echo done", shell=True, timeout=100)
        stallwatch.step()


@program
def polls_in_its_loop_for_a_python_script():
    for number in range(5):
        stallwatch.step()
        child = subprocess.Popen([sys.executable, "-c", f"import time; time.sleep({LONG_S if number == 4 else 0})"])
        while child.poll() is None:
            time.sleep(0.05)


@program
def waits_in_its_loop_for_a_child_that_progresses():
    for number in range(4):
        child = multiprocessing.Process(target=steps, args=(int(LONG_S / 0.02) if number == 3 else 1,))
        child.start()
        child.join()
        stallwatch.step()


@program
def is_suspended_in_its_loop():
    subprocess.Popen(["sh", "-c", f"read go; sleep {LONG_S}; kill -CONT $PPID"], stdin=subprocess.DEVNULL)
    for number in range(8):
        stallwatch.step()
        if number == 5:
            os.kill(os.getpid(), signal.SIGSTOP)


# These programs train a model.


@program(heavy=True)
def computes_after_training():
    Training().run()
    compute(LONG_S)


@program(heavy=True)
def works_after_stopping_early():
    training = Training()
    for number, batch in enumerate(loader(100, num_workers=1, persistent_workers=True)):
        training.step(batch)
        if number == 10:
            break
    time.sleep(LONG_S)


def evaluate(training, with_gradients=False):
    import torch

    training.model.eval()
    with torch.set_grad_enabled(with_gradients):
        for _ in range(BEATS):
            training.model(training.x)
            time.sleep(0.1)


def train_with(pause):
    training = Training()
    for number in range(20):
        training.step()
        if number == 15:
            pause(training)


@program(heavy=True)
def evaluates_with_gradients():
    train_with(lambda training: evaluate(training, True))


@program(heavy=True)
def evaluates_in_a_thread():
    train_with(lambda training: in_thread(evaluate, training).join())


@program(heavy=True)
def evaluates_in_a_daemon_thread():
    train_with(lambda training: in_thread(evaluate, training, daemon=True).join())


@program(heavy=True)
def decodes_within_one_model_call():
    import torch

    class Decoder(torch.nn.Module):
        def forward(self, training):
            evaluate(training, True)

    train_with(Decoder())


@program(heavy=True)
def accumulates_many_backward_passes():
    def accumulate(training):
        for _ in range(BEATS):
            training.model.weight.sum().backward()
            time.sleep(0.1)

    train_with(accumulate)


@program(heavy=True)
def skips_batches_within_its_loop():
    train_with(lambda _: sum(1 for _ in loader(BEATS, lambda _: time.sleep(0.1))))


@program(heavy=True)
def saves_a_checkpoint_slowly():
    import torch

    class SlowDisk(io.BytesIO):
        def flush(self):
            time.sleep(LONG_S / 2)

    train_with(lambda training: [torch.save(training.model.state_dict(), SlowDisk()) for _ in range(2)])


@program(heavy=True)
def converts_its_checkpoint_with_a_program():
    train_with(lambda _: subprocess.run(["sleep", str(LONG_S)], check=True))


@program(heavy=True)
def loads_a_batch_from_a_slow_server():
    training = Training()
    for batch in loader(30, lambda index: ask_outside(LONG_S if index == 20 else 0), num_workers=1):
        training.step(batch)


@program(heavy=True)
def scores_each_trial_slowly():
    for _rate in (0.1, 0.01):
        Training().run(10)
        time.sleep(LONG_S * 0.7)


@program(heavy=True)
def evaluates_on_one_rank_while_the_other_waits():
    def rank(number, training):
        import torch

        for step in range(20):
            training.step()
            if step == 15:
                wrapped, training.model = training.model, training.model.module
                if number == 0:
                    evaluate(training)
                training.model = wrapped.train()
                torch.distributed.barrier()

    on_two_ranks(rank)


@program(heavy=True)
def exports_on_one_rank_after_training():
    on_two_ranks(lambda number, training: (training.run(), time.sleep(LONG_S if number == 0 else 0)))


@program(heavy=True)
def skips_batches_on_a_resume():
    def rows(seconds):
        return lambda: (time.sleep(seconds) for _ in itertools.count())

    trainer(rows(0), max_steps=BEATS, save_strategy="steps", save_steps=BEATS).train()
    trainer(rows(0.1), max_steps=BEATS + 3).train(resume_from_checkpoint=f"out/checkpoint-{BEATS}")


@program(heavy=True)
def works_after_lightning():
    lightning_fit()
    work(LONG_S)


if __name__ == "__main__":
    main(PROGRAMS)
