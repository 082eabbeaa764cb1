"""A FastAPI server under uvicorn. It prints its port, and ends at /stop."""

import asyncio
import contextlib
import queue
import socket
import sys
import threading
import time

import anyio
import uvicorn
from fastapi import FastAPI

jobs = asyncio.Queue(32)
beats = queue.Queue()


async def consume():
    while True:
        answer = await jobs.get()
        await asyncio.sleep(0.01)
        answer.set_result("done")


def beat():
    while True:
        beats.put(None)
        time.sleep(0.2)


def hear_beats():
    while True:
        beats.get()


async def tidy_up():
    while True:
        await asyncio.sleep(0.5)
        time.sleep(0.08)


@contextlib.asynccontextmanager
async def lifespan(_app):
    anyio.to_thread.current_default_thread_limiter().total_tokens = 2
    for chore in (beat, hear_beats):
        threading.Thread(target=chore, daemon=True).start()
    tasks = asyncio.gather(consume(), *([tidy_up()] if "tidy" in sys.argv else []), return_exceptions=True)
    yield
    tasks.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await tasks


app = FastAPI(lifespan=lifespan)
one_at_a_time = asyncio.Lock()
model_lock = threading.Lock()


@app.get("/blocking")
async def blocking():
    time.sleep(0.06)  # holds the loop


@app.get("/queued")
async def queued():
    answer = asyncio.get_running_loop().create_future()
    await jobs.put(answer)
    return await answer


@app.get("/locked")
async def locked():
    async with one_at_a_time:
        await asyncio.sleep(0.01)


@app.get("/awaiting")
async def awaiting():
    await asyncio.sleep(0.06)


@app.get("/plain")
def plain():
    time.sleep(0.03)


@app.get("/model")
def predict():
    with model_lock:
        time.sleep(0.03)  # holds the lock


@app.get("/model-in-executor")
async def predict_in_executor():
    await asyncio.get_running_loop().run_in_executor(None, predict)


@app.get("/model-thrice")
async def predict_thrice():
    await asyncio.gather(*(asyncio.to_thread(predict) for _ in range(3)))


@app.get("/own-queue")
async def own_queue():
    pieces = asyncio.Queue()
    for piece in range(5):
        pieces.put_nowait(piece)
    while not pieces.empty():
        await asyncio.sleep(0.01, await pieces.get())


@app.get("/stop")
async def stop():
    server.should_exit = True


server = uvicorn.Server(uvicorn.Config(app, loop=sys.argv[1], log_level="warning"))
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(listener.getsockname()[1], flush=True)
server.run([listener])
