"""Runs blocking code on the event loop. Wherever it would wait for the server, its greenlet yields to the loop."""

from __future__ import annotations

import asyncio
import select
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import psycopg
from greenlet import getcurrent, greenlet
from psycopg.waiting import wait_async

from lshdb.postgres.session import Session

T = TypeVar("T")


class _Bridged(greenlet):
    pass


async def run(function: Callable[[], T]) -> T:
    bridged = _Bridged(function)
    bridged.gr_context = getcurrent().gr_context
    step = bridged.switch()
    while not bridged.dead:
        try:
            result = await step
        except BaseException as error:
            step = bridged.throw(error)
        else:
            step = bridged.switch(result)
    return step  # type: ignore[no-any-return]


def is_on_loop() -> bool:
    return isinstance(getcurrent(), _Bridged)


def wait_for(awaitable: Awaitable[T]) -> T:
    """Within ``run``."""
    return getcurrent().parent.switch(awaitable)  # type: ignore[no-any-return,union-attr]


def adapt(session: Session) -> Session:
    """From now on it waits on the loop within ``run``, and blocks as usual in a thread."""
    connection = session.connection
    connection.wait = partial(_wait, connection)  # type: ignore[method-assign]
    session.libpq.before_waiting = partial(_await_socket, connection.pgconn.socket)
    return session


def _wait(connection: psycopg.Connection[Any], steps: Any, *arguments: Any, **options: Any) -> Any:
    if is_on_loop():
        return wait_for(wait_async(steps, connection.pgconn.socket, 0.1))
    return psycopg.Connection.wait(connection, steps, *arguments, **options)


def _await_socket(socket: int, events: int) -> None:
    if not is_on_loop():
        return
    loop = asyncio.get_running_loop()
    ready = loop.create_future()

    def wake() -> None:
        if not ready.done():
            ready.set_result(None)

    loop.add_reader(socket, wake)
    if events & select.POLLOUT:
        loop.add_writer(socket, wake)
    try:
        wait_for(ready)
    finally:
        loop.remove_reader(socket)
        if events & select.POLLOUT:
            loop.remove_writer(socket)
