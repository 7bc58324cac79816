"""lshdb for asyncio: the same methods, awaited. Iterators are asynchronous.

The blocking classes do all the work, in the threads of ``runner``. Where the connection is the application's and
asynchronous, ``waited`` runs its statements on the event loop.
"""

from lshdb.aio.collection import Collection
from lshdb.aio.database import Database, connect
from lshdb.aio.streams import Stream

__all__ = ["Collection", "Database", "Stream", "connect"]
