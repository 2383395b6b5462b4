"""asyncio tasks in known places. Prints what asyncio itself says of them. args: [python]."""

import asyncio
import json
import sys


async def query(lock):
    async with lock:
        pass


async def rows():
    await asyncio.Event().wait()
    yield


async def stream():
    async for _ in rows():
        pass


async def await_task(task):
    await task


async def gather(*tasks):
    await asyncio.gather(*tasks)


async def finish():
    pass


async def churn():
    while True:
        await asyncio.gather(*(asyncio.sleep(0.001) for _ in range(20)))


def places(task):
    """From the outermost, as far as coroutines show what they await."""
    coroutine = task.get_coro()
    while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
        yield frame.f_code.co_qualname, frame.f_lineno
        coroutine = getattr(coroutine, "cr_await", None)


async def main():
    loop, lock = asyncio.get_running_loop(), asyncio.Lock()
    if sys.argv[1:] == ["python"]:
        loop.set_task_factory(
            lambda loop, work, **more: asyncio.tasks._PyTask(work, loop=loop, **more)
        )
    await lock.acquire()
    queries = [asyncio.create_task(query(lock), name=f"query-{number}") for number in range(12)]
    done = asyncio.create_task(finish(), name="done")
    others = [
        asyncio.create_task(stream(), name="stream"),
        asyncio.create_task(await_task(queries[0]), name="caller"),
        asyncio.create_task(gather(queries[1], done, queries[2]), name="gatherer"),
        asyncio.create_task(asyncio.sleep(1000)),
    ]
    await asyncio.sleep(0.01)
    print(
        json.dumps({task.get_name(): list(places(task)) for task in queries + others}), flush=True
    )
    await churn()


asyncio.run(main())
