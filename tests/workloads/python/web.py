"""One page for gunicorn and one for uvicorn. The second does its work in two named executors."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

THUMBNAILS = ThreadPoolExecutor(2, "background-jobs-thumbnails")
INVOICES = ThreadPoolExecutor(2, "background-jobs-invoices")


def spin():
    return sum(number * number for number in range(20_000))


def resize():
    return spin()


def add_up():
    return spin()


def wsgi(_environment, start_response):
    start_response("200 OK", [])
    return [b"%d" % resize()]


async def asgi(_scope, _receive, send):
    loop = asyncio.get_running_loop()
    await loop.run_in_executor(THUMBNAILS, resize)
    await loop.run_in_executor(INVOICES, add_up)
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": b"done"})
