"""lshdb for asyncio: the same methods, awaited. Iterators are asynchronous.

The blocking classes do all the work. ``bridge`` lets their searches and small writes wait on the event loop, and
``runner`` gives everything else a thread.
"""

from lshdb.aio.collection import Collection
from lshdb.aio.database import Database, connect
from lshdb.aio.streams import Stream

__all__ = ["Collection", "Database", "Stream", "connect"]
