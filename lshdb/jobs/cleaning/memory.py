"""The collection that remembers what earlier runs of ``clean`` kept.

A row is dropped for a remembered one only because that one is safe in an output file. So the rule here is that
whatever is remembered lies in an output: rows are forgotten before their file is replaced, and remembered after it has
been written.

The rows of one output are a *batch*. It is known by the output's path, and each row's id is that path, a colon, and
the row's position in the output. A run that writes to the same path again does not take those rows for earlier copies.
The table ``lshdb.outputs`` says what each batch was cleaned from, and which rows of that source it holds.

A run with no output folder has no path. Its batch is known by the source's name and digest, and a row by its position
in the source. Release 0.2 stored every batch in that way.
"""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from lshdb import storage
from lshdb.errors import BadRecordError, LshdbError, UsageError
from lshdb.index import claims
from lshdb.index.load_cache import LoadCache
from lshdb.index.snapshots import Snapshots
from lshdb.index.write import screening, writing
from lshdb.index.write.batches import Batch
from lshdb.jobs import adding
from lshdb.jobs.cleaning.method import Method
from lshdb.jobs.cleaning.pieces import Part
from lshdb.jobs.cleaning.rows import Rows
from lshdb.jobs.cleaning.shards import Shard, Shards, confirm_unchanged
from lshdb.jobs.cleaning.stages.judging import Recalled
from lshdb.jobs.cleaning.stages.segments import Segments
from lshdb.jobs.pipeline.read import Reader
from lshdb.postgres.session import Session
from lshdb.postgres.statements import Statements
from lshdb.records.entries import Entry, as_id
from lshdb.records.values import storable
from lshdb.results import Place
from lshdb.settings import Options, Settings
from lshdb.sketch.arrays.ragged import NOTHING, Bools, distinct
from lshdb.sketch.joins.graph import Edges
from lshdb.sketch.shingles import Sets, Unit
from lshdb.sources.base import Source
from lshdb.sources.fields import Fields, Reject
from lshdb.sources.folders import manifests
from lshdb.spelling import option
from lshdb.spool import Spool

SQL = Statements(__file__)
_ID = re.compile(r"(/.*|[\w+.-]+://.*|.*@[0-9a-f]{16}):(\d+)", re.DOTALL)  # a batch, and a position
_PATHLESS = re.compile(r"([^/].*)@([0-9a-f]{16})", re.DOTALL)  # a batch that is known by its source's name and digest
_IDS_AT_A_TIME = 50_000


class _Output(NamedTuple):
    """A row of ``lshdb.outputs``."""

    source_digest: str
    keep: str | None = None
    kept: bytes = b""


@dataclass
class _Plan:
    """What becomes of one shard."""

    shard: Shard
    batch: str  # under which its rows will be remembered
    source_digest: str
    replaces: list[str] = field(default_factory=list)  # the stored batches that it takes the place of
    kept_before: Bools | None = None  # a bool for each row, if the same source was cleaned to that output before


class Remembering(NamedTuple):
    """How a run reaches its collection, which it makes only when all its arguments have been checked."""

    stored_settings: Callable[[], Settings | None]  # None if the collection does not exist yet
    create: Callable[[Options], Snapshots]
    overwrite: bool

    @contextmanager
    def open(
        self, options: Options, shards: Shards, folder: str | None, method: Method, listing: str | None
    ) -> Iterator[Memory]:
        """Runs take turns. Of two at once, neither would see the other's rows, and both would keep them."""
        snapshots = self.create(options)

        def mention() -> None:
            logging.getLogger("lshdb").warning('Waiting for another run of clean on "%s" to end.', snapshots.name)

        with claims.long_job(snapshots.connections, snapshots.name, "clean", when_taken=mention):
            memory = Memory(snapshots, shards, folder, method, self.overwrite)
            memory.refuse_as_listing(listing)
            yield memory


class Memory:
    """What one run reads from the collection, and writes to it.

    Making one raises ``UsageError`` if the run would replace an output that was cleaned from other content.
    """

    def __init__(
        self, snapshots: Snapshots, shards: Shards, folder: str | None, method: Method, overwrite: bool
    ) -> None:
        self._snapshots = snapshots
        self._shards = shards
        self._has_outputs = folder is not None
        self._drops_rows = not method.annotates
        # Whatever decides which rows an output holds, and where. An output that was made in another way is no repeat.
        self._keep = str(method.keep) + " annotate" * method.annotates + " paragraphs" * method.cuts_paragraphs
        self._overwrite = overwrite
        self._cache = LoadCache()
        self.settings = snapshots.live().settings
        writing.refuse_if_followed(snapshots.generation)
        # The batches that this run replaces, whose rows count as no originals. While it plans, all rows count.
        self._own: list[str] = []
        self._plans = self._plan_without_outputs() if folder is None else self._plan_outputs(folder)
        self._unlisted = [] if folder is None else self._leaving_a_manifest(folder)
        self._own = [batch for plan in self._plans for batch in plan.replaces] + self._unlisted
        self._originals = Spool[Place]()  # the remembered rows for which this run drops some

    def refuse_as_listing(self, file: str | None) -> None:
        if file is not None and storage.is_file(file) and self._outputs([_batch_at(file)]):
            raise UsageError(f"The list would overwrite {file}, which an earlier run wrote. Give it another name.")

    def _were_kept(self) -> Bools:
        """For each row, whether its output holds it already. Such a row stays, whatever has been added beside it."""
        kept = np.zeros(self._shards.rows, bool)
        for plan in self._plans:
            if plan.kept_before is not None:
                known = plan.kept_before[: plan.shard.rows]
                kept[plan.shard.first_row : plan.shard.first_row + len(known)] = known
        return kept

    def recall(self, segments: Segments, report: Callable[[float], None]) -> Recalled:
        """Find the nodes that match a remembered row. ``place_of`` then names that row, for the n-th of them."""
        were_kept = self._were_kept()
        found_nodes = [NOTHING]
        similarities = [np.empty(0)]
        all_nodes = np.arange(segments.node_count if self._snapshots.generation.documents else 0)
        for part in segments.whole_groups(all_nodes):
            numbers = all_nodes[part]
            nodes = segments.nodes(numbers)
            wanted = ~(were_kept[nodes["row"]] | nodes["is_leak"])
            originals = sorted(self.originals(segments.sets(numbers, nodes), wanted))
            if originals:
                places, ids, scores = zip(*originals, strict=True)
                found_nodes.append(numbers[list(places)])
                similarities.append(np.array(scores))
                self._originals.extend(self._places_of(list(ids)))
            report(part.stop / len(all_nodes))
        return Recalled(np.concatenate(found_nodes), np.concatenate(similarities), were_kept)

    @property
    def place_of(self) -> Callable[[int], Place]:
        return self._originals.__getitem__

    def _places_of(self, keys: list[str]) -> list[Place]:
        """A remembered row has its own id in its metadata."""
        generation = self._snapshots.generation.id
        with self._snapshots.connections.session() as session:
            own_ids = dict(
                session.rows(SQL.own_ids, ids=keys, field=self._shards.fields.id or "id", generation=generation)
            )
        return [_place_of(key, own_ids.get(key)) for key in keys]

    def originals(self, sets: Sets, wanted: Bools) -> Iterator[tuple[int, str, float]]:
        """For the wanted sets that match a document of another batch: the row, that document and their similarity."""
        if not self._snapshots.generation.documents:
            return
        with self._snapshots.take() as (session, generation):
            if generation.settings != self.settings:
                raise LshdbError(f'The collection "{generation.name}" was rebuilt meanwhile. Run this again.')

            def oldest(edges: Edges) -> list[str | None]:
                by_sketch = dict(session.rows(SQL.oldest, ids=distinct(edges.second), own=self._own))
                return list(map(by_sketch.get, edges.second.tolist()))

            self._cache.postings.blooms.expect(int(wanted.sum()), None)
            self._cache.postings.blooms.refresh(session, generation)
            yield from screening.first_originals(session, generation, sets, wanted, oldest, self._cache)

    def before_writing(self, is_kept: Bools) -> None:
        """Forget the batches that are about to change, and note the outputs. ``is_kept`` has a bool for each row."""
        kept = [is_kept[plan.shard.first_row : plan.shard.first_row + plan.shard.rows] for plan in self._plans]
        outdated = list(self._unlisted)
        for plan, rows in zip(self._plans, kept, strict=True):
            is_repeat = plan.kept_before is not None and np.array_equal(
                np.packbits(plan.kept_before), np.packbits(rows)
            )
            outdated += [batch for batch in plan.replaces if not (is_repeat and batch == plan.batch)]
        name = self._snapshots.name
        with self._snapshots.connections.session() as session:
            if self._has_outputs:
                ids: Iterator[str] = chain.from_iterable(self._ids_of(session, batch) for batch in outdated)
            else:  # positions in the source stay as they are, so only the rows that are now dropped must go
                ids = (
                    f"{plan.batch}:{position}"
                    for plan, rows in zip(self._plans, kept, strict=True)
                    for position in (~rows).nonzero()[0].tolist()
                )
            if outdated and self._snapshots.generation.documents:
                writing.remove_in_batches(session, name, ids)
            if self._has_outputs:
                with session.transactions.writing():
                    session.run(SQL.forget_outputs, collection=name, paths=outdated)
                    session.run(
                        SQL.note_outputs,
                        collection=name,
                        keep=self._keep,
                        paths=[plan.batch for plan in self._plans],
                        digests=[plan.source_digest for plan in self._plans],
                        kept=[np.packbits(rows).tobytes().hex() for rows in kept],
                    )

    def after_writing(self, is_kept: Bools, report: Callable[[float], None]) -> None:
        """Remember the kept rows, which are read once more for it."""
        for shard in self._shards.all:
            if shard.file:
                confirm_unchanged(shard.file)
        kept = _Kept(
            self._shards, self._plans, is_kept, counts_dropped_rows=not (self._has_outputs and self._drops_rows)
        )
        count = max(int(is_kept.sum()), 1)
        reader = Reader(kept, self.settings, skip_bad=True)
        adding.add(self._snapshots, reader, None, progress=lambda done, _: report(done / count))

    def _plan_without_outputs(self) -> list[_Plan]:
        plans = []
        for shard in self._shards.all:
            digest = self._shards.digest(shard, self.settings.form)
            batch = f"{storable(shard.name)}@{digest}"
            plans.append(_Plan(shard, batch, digest, [batch]))
        return plans

    def _plan_outputs(self, folder: str) -> list[_Plan]:
        targets = [os.path.join(folder, shard.name) for shard in self._shards.all]
        batches = list(map(_batch_at, targets))
        known = self._outputs(batches)
        plans = []
        for shard, target, batch in zip(self._shards.all, targets, batches, strict=True):
            earlier = {batch: known[batch]} if batch in known else self._batches_only_in(target, shard)
            plan = _Plan(shard, batch, self._shards.digest(shard, self.settings.form), list(earlier))
            for output in earlier.values():
                if output.source_digest != plan.source_digest:
                    self._confirm_replacing(target)
                elif output.keep == self._keep:
                    plan.kept_before = np.unpackbits(np.frombuffer(output.kept, np.uint8)).astype(bool)
            plans.append(plan)
        return plans

    def _leaving_a_manifest(self, folder: str) -> list[str]:
        """The batches that an output's manifest lists now, and will not list when this run has written it again."""
        targets = [os.path.join(folder, name) for name in self._shards.descriptions]
        listed = {_batch_at(shard) for target in targets for shard in manifests.listed_by(target)}
        leaving = sorted(self._outputs(list(listed - {plan.batch for plan in self._plans})))
        if leaving:
            self._confirm_replacing(leaving[0])
        return leaving

    def _confirm_replacing(self, target: str) -> None:
        if not self._overwrite:
            raise UsageError(
                f'The collection "{self._snapshots.name}" remembers {target} as what an earlier run kept of '
                "a file with other content. For a new batch, choose another output folder. To replace that "
                f"output and forget its rows, give {option('overwrite', True)}."
            )

    def _outputs(self, batches: list[str]) -> dict[str, _Output]:
        with self._snapshots.connections.session() as session:
            rows = session.rows(SQL.outputs, collection=self._snapshots.name, paths=batches)
        return {path: _Output(*rest) for path, *rest in rows}

    def _batches_only_in(self, path: str, shard: Shard) -> dict[str, _Output]:
        """The batches for which this file, whose path is not remembered, may be the only output.

        It may have been moved here, or written by release 0.2, which noted no paths. So its rows are looked up.
        A near match counts, since a later release may read a row a little differently.
        """
        if not (storage.is_file(path) and self._snapshots.generation.documents):
            return {}
        assert self._shards.files
        file = replace(self._shards.files, paths=[path], input_format=shard.kind)
        batches: set[str] = set()
        with suppress(BadRecordError):
            for page in Reader(file, self.settings, skip_bad=True).pages(are_queries=False):
                sets = Batch(page, []).sets(self.settings)
                copies = (key for _, key, _ in self.originals(sets, sets.shingles.sizes > 0))
                batches.update(found[1] for found in map(_ID.fullmatch, copies) if found)
        moved = {batch: output for batch, output in self._outputs(list(batches)).items() if not storage.facts(batch)}
        return moved | {found[0]: _Output(found[2]) for found in map(_PATHLESS.fullmatch, batches) if found}

    def _ids_of(self, session: Session, batch: str) -> Iterator[str]:
        generation = self._snapshots.generation.id
        after = f"{batch}:"
        while ids := session.column(SQL.ids, batch=batch, after=after, generation=generation, most=_IDS_AT_A_TIME):
            yield from ids
            after = ids[-1]


class _Kept(Source):
    """The kept rows under their ids. Any bad record has been named already."""

    may_stall = False
    fields = Fields()

    def __init__(self, shards: Shards, plans: list[_Plan], is_kept: Bools, counts_dropped_rows: bool) -> None:
        self._files = shards.files
        self._plans = plans
        self._is_kept = is_kept
        self._counts_dropped_rows = counts_dropped_rows

    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]:
        for plan in self._plans:
            shard = plan.shard
            is_kept = self._is_kept[shard.first_row : shard.first_row + shard.rows]
            positions = np.arange(shard.rows) if self._counts_dropped_rows else is_kept.cumsum() - 1
            for entry in Rows(self._files, [Part(shard, None, 0, 0)]).entries(unit, reject):
                if is_kept[entry.record]:
                    yield Entry(f"{plan.batch}:{positions[entry.record]}", *entry[1:])


def _batch_at(target: str) -> str:
    path = os.fsencode(storage.real(target)).decode(errors="backslashreplace")
    try:
        as_id(f"{path}:{2**63}")
    except BadRecordError:
        raise UsageError(f"The path of {target} is too long to be remembered. Choose a shorter one.") from None
    return path


def _place_of(key: str, own_id: str | None) -> Place:
    """A remembered row's file and position. A document that came another way has only its id."""
    found = _ID.fullmatch(key)
    if not found:
        return Place(key, None, key)
    pathless = _PATHLESS.fullmatch(found[1])
    return Place(pathless[1] if pathless else found[1], int(found[2]), own_id)
