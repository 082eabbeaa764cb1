"""A library's private queues and threads are not the job's work. Those that do its work are."""

import pytest
from support import PYTHON

LIBRARY = """
    import multiprocessing, queue, threading

    def start(target, *args):
        thread = threading.Thread(target=target, args=args, daemon=True)
        thread.start()
        return thread

    class Connections:
        def __init__(self, ready):
            self.idle = queue.Queue()
            for _ in range(ready): self.idle.put(object())
        def request(self):
            try:
                connection = self.idle.get_nowait()
            except queue.Empty:
                connection = object()
            self.idle.put(connection)

    class Telemetry:
        def __init__(self, make):
            self.events, self.sent = make(), threading.Semaphore(0)
            start(self.send)
        def send(self):
            while self.events.get(): self.sent.release()
        def track(self):
            self.events.put("event")
            self.sent.acquire()

    def fetch(items, count, turn):
        for item in range(count):
            turn.acquire()
            items.put(item)

    def prefetch(count):
        items, turn = queue.Queue(4), threading.Semaphore(4)
        start(fetch, items, count, turn)
        for _ in range(count):
            yield items.get()
            turn.release()

    def store(items, count):
        for _ in range(count): items.get()

    def work(make=queue.Queue, start=start):
        items = make()
        consumer = start(store, items, 20)
        for item in range(20): items.put(item)
        consumer.join()

    def start_process(target, *args):
        process = multiprocessing.get_context("spawn").Process(target=target, args=args)
        process.start()
        return process

    def run(): work()

    if __name__ == "__main__": work()
"""


@pytest.fixture(autouse=True)
def installed(sw):
    (sw.folder / "site-packages").mkdir()
    sw.script(LIBRARY, "site-packages/library.py")
    sw.env["PYTHONPATH"] += f":{sw.folder / 'site-packages'}"


def moves(report):
    return {name: (channel["puts"], channel["gets"]) for name, channel in report.channels.items()}


def test_pools_of_connections_and_senders_of_telemetry_give_nothing(sw):
    report = sw.record("""
        import library, multiprocessing, queue, threading
        def client(pool):
            for _ in range(20): pool.request()
        for pool in (library.Connections(0), library.Connections(3)):
            for thread in [threading.Thread(target=client, args=(pool,)) for _ in range(3)]:
                thread.start(), thread.join()
        for make in (queue.Queue, queue.SimpleQueue, multiprocessing.SimpleQueue):
            telemetry = library.Telemetry(make)
            for _ in range(20): telemetry.track()
    """)
    assert (moves(report), set(report.stages)) == ({}, {"main", "client"})


def test_requests_and_tensorboard_give_nothing(sw):
    report = sw.record("""
        import asyncio, requests, socket, threading
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.event_file_writer import EventFileWriter
        listener = socket.create_server(("127.0.0.1", 0))
        def answer():
            for _ in range(5):
                with listener.accept()[0] as connection:
                    connection.recv(9999)
                    connection.sendall(b"HTTP/1.0 204 No Content\\r\\n\\r\\n")
        threading.Thread(target=answer).start()
        session, writer = requests.Session(), EventFileWriter("events")
        session.trust_env = False
        for step in range(5):
            session.get("http://127.0.0.1:%d/" % listener.getsockname()[1])
            writer.add_event(Event(step=step))
        writer.close()
        async def look_up(): await asyncio.get_running_loop().getaddrinfo("127.0.0.1", 80)
        asyncio.run(look_up())
    """)
    assert (moves(report), set(report.stages)) == ({}, {"main", "answer"})


def test_a_queue_of_log_records_gives_nothing_whoever_made_it(sw):
    report = sw.record("""
        import logging.handlers, multiprocessing, queue, threading
        class Own(logging.handlers.QueueHandler):
            def enqueue(self, record): self.queue.put(record)
        def listen(records):
            while records.get(): pass
        def log_to(handler):
            logging.root.handlers = [handler]
            for _ in range(9): logging.warning("alive")
        with multiprocessing.Manager() as manager:
            for make in (queue.Queue, queue.SimpleQueue, multiprocessing.Queue, manager.Queue):
                records = make()
                listener = logging.handlers.QueueListener(records, logging.NullHandler())
                listener.start(), log_to(logging.handlers.QueueHandler(records)), listener.stop()
        for make, start in ((queue.Queue, threading.Thread), (multiprocessing.Queue, multiprocessing.Process)):
            records = make()
            listener = start(target=listen, args=(records,))
            listener.start(), log_to(Own(records)), records.put(None), listener.join()
    """)
    assert (moves(report), set(report.stages) - {"python"}) == ({}, {"main", "listen"})


def test_a_librarys_prefetcher_is_a_stage_and_all_its_items_count(sw):
    report = sw.record("import library; list(library.prefetch(30))")
    assert moves(report) == {"fetch->main": (30, 30)}


def test_a_librarys_thread_that_takes_from_the_jobs_queue_is_a_stage(sw):
    report = sw.record("""
        import library, queue
        items = queue.Queue()
        for item in range(20): items.put(item)
        library.start(library.store, items, 20).join()
    """)
    assert moves(report) == {"main->store": (20, 20)}


def test_a_queue_that_a_library_hands_to_a_process_counts(sw):
    report = sw.record("""
        import library, multiprocessing
        if __name__ == "__main__":
            library.work(multiprocessing.get_context("spawn").Queue, library.start_process)
    """)
    assert moves(report) == {"main->store": (20, 20)}


@pytest.mark.parametrize("command", [["-m", "library"], ["bin/tool"], ["-c", "import library; library.run()"]])
def test_the_queues_of_an_installed_application_count(sw, command):
    (sw.folder / "bin").mkdir()
    tool = sw.script("from library import work\nwork()", "bin/tool")
    report = sw.record_command(PYTHON, *(tool if word == "bin/tool" else word for word in command))
    assert moves(report) == {"main->store": (20, 20)}


def test_the_tasks_of_joblib_count(sw):
    report = sw.record("import joblib; joblib.Parallel(2, batch_size=1)(joblib.delayed(abs)(n) for n in range(20))")
    assert ([each["count"] for each in report["maps"]], moves(report)) == ([20], {})


def test_a_method_that_the_standard_library_is_handed_counts(sw):
    report = sw.record("""
        import queue, threading
        items = queue.Queue()
        threading.Thread(target=items.put, args=(1,)).start()
        items.get()
    """)
    assert moves(report) == {"put->main": (1, 1)}


def test_an_installed_script_that_is_run_by_its_path_is_the_job(sw):
    source = """
        import queue, threading
        items = queue.Queue()
        def drain():
            for _ in range(20): items.get()
        thread = threading.Thread(target=drain, daemon=True)
        thread.start()
        for item in range(20): items.put(item)
        thread.join()
    """
    report = sw.record_command(PYTHON, sw.script(source, "site-packages/tool.py"))
    assert moves(report) == {"main->drain": (20, 20)}


def test_a_job_under_gevent_is_unchanged_and_gets_no_prediction(sw):
    source = """
        from gevent import monkey
        monkey.patch_all()
        import time
        from concurrent.futures import ThreadPoolExecutor
        def fetch(index):
            time.sleep(0.05)
            return index
        with ThreadPoolExecutor(4) as pool:
            print(sum(pool.map(fetch, range(80))))
    """
    assert sw.same_as_bare(PYTHON, sw.script(source)).stdout == "3160\n"
    report = sw.report()
    assert (report["fixes"], "gevent" in report["replay"]["reason"]) == ([], True)
