"""A server that answers late, as one in another building does."""

import asyncio
import multiprocessing
import socket
from contextlib import contextmanager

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


def _relay(listener, path):
    async def forward(reader, writer, delay):
        while data := await reader.read(1 << 16):
            asyncio.get_running_loop().call_later(delay, writer.write, data) if delay else writer.write(data)
        writer.close()

    async def serve(reader, writer):
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_server, to_server = await asyncio.open_unix_connection(path)
        await asyncio.gather(forward(reader, to_server, 0), forward(from_server, writer, 0.005))

    async def listen():
        await (await asyncio.start_server(serve, sock=listener)).serve_forever()

    asyncio.run(listen())
