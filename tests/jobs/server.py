"""A FastAPI server under uvicorn. It prints its port, and ends at /stop."""

import asyncio
import contextlib
import socket
import sys
import time

import uvicorn
from fastapi import FastAPI

jobs = asyncio.Queue(32)


async def consume():
    while True:
        answer = await jobs.get()
        await asyncio.sleep(0.01)
        answer.set_result("done")


@contextlib.asynccontextmanager
async def lifespan(_app):
    task = asyncio.create_task(consume())
    yield
    task.cancel()


app = FastAPI(lifespan=lifespan)
one_at_a_time = asyncio.Lock()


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


@app.get("/stop")
async def stop():
    server.should_exit = True


server = uvicorn.Server(uvicorn.Config(app, loop=sys.argv[1], log_level="warning"))
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(listener.getsockname()[1], flush=True)
server.run([listener])
