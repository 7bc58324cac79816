"""The last stage of a load: it merges the runs of postings that the writes leave, since a search pays for each.

While the load goes on it lets more runs stand, which spares most of the rewriting. ``finish`` leaves them as few as
usual.
"""

from collections.abc import Iterator

from lshdb.index.admin.vacuuming import analyse_after, shrink_after_merging
from lshdb.index.generations import Generation
from lshdb.index.postings import merging
from lshdb.index.write import singly
from lshdb.jobs.pipeline.messages import Commit
from lshdb.postgres.connecting.connections import Connections

MOST_WAITING_COMMITS = 4  # Writes go on during a merge, until they have left this many more runs.


class Merger:
    def __init__(self, connections: Connections, is_needed: bool = False) -> None:
        self._connections = connections
        self._is_needed = is_needed

    def __call__(self, commit: Commit) -> Iterator[Commit]:
        yield commit
        self._is_needed |= commit.may_need_merge
        if commit.may_need_merge and not commit.is_last:
            with self._connections.session() as session:
                merging.compact(session, commit.generation, more_to_come=True)

    def finish(self, generation: Generation, written: int) -> None:
        """After a load of so many documents: merge, give back the space, and update the planner's statistics."""
        if self._is_needed:
            with self._connections.session() as session:
                merging.compact(session, generation, written=written, spare=self._connections)
        if written > singly.MOST_DOCUMENTS:
            with self._connections.session() as session:
                if self._is_needed:
                    shrink_after_merging(session)
                analyse_after(session, generation, written)
