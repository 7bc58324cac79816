"""A server that answers late, as one in another building does."""

import asyncio
import multiprocessing
import os
import selectors
import socket
from contextlib import contextmanager, suppress
from functools import partial

from psycopg.conninfo import conninfo_to_dict, make_conninfo


@contextmanager
def five_milliseconds_away(url):
    place = conninfo_to_dict(url)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = multiprocessing.get_context("spawn").Process(
            target=_relay, args=[listener, f"{place['host']}/.s.PGSQL.{place.get('port', 5432)}"]
        )
        relay.start()
        try:
            yield make_conninfo(url, host="127.0.0.1", port=listener.getsockname()[1])
        finally:
            relay.kill()


class _Forwarding(asyncio.Protocol):
    """Writes what it receives to another transport."""

    def __init__(self, other, delay=0.0):
        self.other, self._delay, self._loop = other, delay, asyncio.get_running_loop()

    def data_received(self, data):
        self._loop.call_later(self._delay, self.other.write, data) if self._delay else self.other.write(data)

    def connection_lost(self, error):
        self._loop.call_later(self._delay, self.other.close)


def _relay(listener, path):
    with suppress(PermissionError):  # a network does not wait for the processor
        os.nice(-20)

    async def listen():
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        while True:
            accepted = (await loop.sock_accept(listener))[0]
            accepted.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            server, answers = await loop.create_unix_connection(lambda: _Forwarding(None, 0.005), path)
            answers.other = (await loop.connect_accepted_socket(partial(_Forwarding, server), accepted))[0]

    # The default selector rounds its timeouts up to a millisecond, which would make the way longer.
    asyncio.SelectorEventLoop(selectors.SelectSelector()).run_until_complete(listen())
