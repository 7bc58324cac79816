"""The second stage of a load: it makes a page of the entries that have been read, and sketches it.

To *sketch* a document is to compute its shingle set, its MinHash signature and its band hashes. Two kinds of page
pass on unsketched. A small one is sketched by its write. And while most records turn out to be stored already, a later
stage sketches only those that have changed.
"""

from collections import deque
from collections.abc import Iterator

from lshdb.errors import BadRecordError
from lshdb.jobs.pipeline.ids import Ids
from lshdb.jobs.pipeline.messages import Cut, Page, Then
from lshdb.jobs.pipeline.sketch_queue import SketchQueue
from lshdb.jobs.tasks.workers import Workers
from lshdb.records.entries import Entry


class Sketcher:
    """``entries`` is the queue that the reading stage fills. A ``Cut`` says how many of them make the next page."""

    def __init__(self, entries: deque[Entry], ids: Ids, skip_bad: bool, workers: Workers) -> None:
        self._queue = SketchQueue(workers)
        self._entries = entries
        self._ids = ids
        self._skip_bad = skip_bad
        self._taken = 0
        self._last_cut = Cut(entries_read=0, then=Then.MORE, fraction_read=None, sketch_with=None)

    def __call__(self, message: Cut | Then) -> Iterator[Page]:
        """``Then.PAUSE`` comes from a timer, while the reading stage is waiting for its source."""
        if isinstance(message, Cut):
            self._last_cut = message
            yield from self._page_up_to(message)
        elif self._last_cut.then is Then.MORE:
            all_that_came = self._taken + len(self._entries)
            yield from self._page_up_to(self._last_cut._replace(entries_read=all_that_came, then=Then.PAUSE))

    def _page_up_to(self, cut: Cut) -> Iterator[Page]:
        entries = [self._entries.popleft() for _ in range(cut.entries_read - self._taken)]
        self._taken += len(entries)
        batch, repeated_ids, conflicts = self._ids.admit(entries)

        if conflicts and not self._skip_bad:
            # The records before the bad one are still stored, as when the source itself fails.
            first = conflicts[0]
            before = batch.take(list(range(first.batch_row)))
            yield from self._queue.push(Page(before, len(before), Then.FAILURE, cut.fraction_read), settings=None)
            caution = "Earlier records may be stored already; under other ids, add would store them again."
            raise BadRecordError(f"{first.error} {caution}", first.error.id)

        skipped = [conflict.error for conflict in conflicts]
        page = Page(batch, len(batch), cut.then, cut.fraction_read, repeated_ids, skipped)
        yield from self._queue.push(page, cut.sketch_with)
