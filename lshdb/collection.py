"""A collection's public methods. Each checks its arguments and hands the work to one module."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from lshdb import limits
from lshdb.errors import LshdbError, UsageError
from lshdb.index import generations, reading, selecting
from lshdb.index.generations import Generation
from lshdb.index.search import matches
from lshdb.index.search.matches import Search
from lshdb.index.snapshots import Snapshots
from lshdb.jobs import searching
from lshdb.jobs.pipeline.read import Progress, Reader, as_source
from lshdb.postgres import waiting
from lshdb.postgres.connecting.connections import Connections
from lshdb.postgres.session import Session
from lshdb.records import filters
from lshdb.records.entries import as_id
from lshdb.records.filters import Filter, Where
from lshdb.records.keeping import Keep
from lshdb.results import (
    AddResult,
    Document,
    Duplicate,
    Match,
    Member,
    Passage,
    Problem,
    QueryMatch,
    ReviewResult,
    Stats,
    Survey,
    SyncResult,
    Tuning,
    features_of_length,
)
from lshdb.settings import Options, Settings, check_count, check_threshold
from lshdb.sketch.comparing import compare_sets
from lshdb.sketch.minhash import as_features
from lshdb.sources.fields import Reject
from lshdb.sources.templates import read_templates
from lshdb.spelling import option

if TYPE_CHECKING:
    from lshdb.jobs.passages.checking import Checking, PassageOptions

File: TypeAlias = str | os.PathLike[str]


class Collection:
    """A named corpus, from ``Database.create`` or ``db[name]``.

    Modules that one method alone needs are imported there, to keep the start of a search short.
    """

    def __init__(self, connections: Connections, generation: Generation) -> None:
        self._connections, self._snapshots = connections, Snapshots(connections, generation)
        self.name = generation.name

    def _through(self, connections: Connections) -> Collection:
        """The same collection on other connections. It shares what this object has learnt."""
        other = Collection(connections, self._snapshots.generation)
        other._snapshots.learnt = self._snapshots.learnt
        return other

    def __repr__(self) -> str:
        return f"<lshdb.Collection {self.name!r}>"

    def __len__(self) -> int:
        """How many documents it holds."""
        return self._snapshots.live().documents

    def __contains__(self, id: object) -> bool:
        """Whether it holds a document of this id."""
        return bool(self.get([id]))

    @property
    def settings(self) -> Settings:
        """As they are stored now; a rebuild may change them."""
        return self._snapshots.live().settings

    # Writing

    def add(
        self,
        documents: Any,
        *,
        skip_duplicates: bool = False,
        where: Where = None,
        kept: File | None = None,
        ids: str | None = None,
        submissions: bool = False,
        skip_bad: bool | Reject = False,
        batch_size: int | None = None,
        workers: int | None = 1,
        progress: Progress | None = None,
        on_duplicates: Callable[[Sequence[Duplicate]], None] | None = None,
    ) -> AddResult:
        """Insert or replace by id, in batches that each commit.

        ``documents`` is an iterable of ``(id, text)``, ``(id, text, metadata)`` or dictionaries; a pandas,
        Polars or Arrow table; or a source from ``lshdb.read``. ``skip_bad`` may be a function, which is
        given each rejected record's error. So many ``workers`` read documents and shingle long texts; None is every
        core. With ``skip_duplicates``, ``where`` says which documents count as originals. ``on_duplicates`` is given
        the duplicates at the end, as a sequence that lies on disk, and the result then lists none. With
        ``submissions``, each file's metadata names the entry at the top of its folder or zip that it lies in.
        """
        from lshdb.jobs import adding

        conditions = filters.parse(where)
        if (kept is not None or conditions) and not skip_duplicates:
            raise UsageError(
                f"{option('where' if conditions else 'kept')} goes with {option('skip_duplicates', True)}."
            )
        originals = (conditions or filters.EVERY_DOCUMENT) if skip_duplicates else None
        source = as_source(documents, ids, submissions)
        is_plain = (kept, on_duplicates, batch_size, progress) == (None, None, None, None) and not skip_bad
        if is_plain and adding.is_short_list(self._snapshots, documents):
            if conditions:
                self._snapshots.check_once(conditions)
            return adding.add_short_list(self._snapshots, source, len(documents), originals)
        reader = Reader(source, self._snapshots.live(conditions).settings, skip_bad, batch_size, workers)
        return adding.add(self._snapshots, reader, originals, kept, progress, on_duplicates)

    def sync(
        self,
        documents: Any,
        *,
        dry_run: bool = False,
        force: bool = False,
        ids: str | None = None,
        submissions: bool = False,
        skip_bad: bool | Reject = False,
        batch_size: int | None = None,
        workers: int | None = 1,
        progress: Progress | None = None,
    ) -> SyncResult:
        """Add the documents, then remove every other. Removing over half of the collection takes ``force``."""
        from lshdb.jobs import syncing

        reader = Reader(as_source(documents, ids, submissions), self.settings, skip_bad, batch_size, workers)
        return syncing.sync(self._snapshots, reader, dry_run, force, progress)

    def update(self, id: Any, metadata: Mapping[str, Any]) -> bool:
        """Merge values into a document's metadata, and return whether that changed it. None removes a key."""
        from lshdb.jobs import editing

        return editing.update(self._snapshots, as_id(id), metadata)

    def remove(self, ids: Any = None, *, where: Where = None) -> int:
        """Remove by id or by metadata, and return how many documents there were."""
        from lshdb.jobs import editing

        if (ids is None) == ((conditions := self._filter(where)) is None):
            raise UsageError("Give either ids or a filter on metadata. To remove everything, drop the collection.")
        if conditions:
            return editing.remove_where(self._snapshots, conditions)
        return editing.remove_ids(self._snapshots, _ids(ids))

    def follow(
        self,
        table: str | None = None,
        *,
        id_field: str = "id",
        text_field: str | Sequence[str] = "text",
        metadata_fields: Sequence[str] = (),
        where: Where = None,
        store_text: bool = False,
        resync: bool = False,
        once: bool = False,
        stop: threading.Event | None = None,
        on_change: Callable[[SyncResult], None] | None = None,
    ) -> SyncResult:
        """Keep in step with a table of the same database until ``stop`` is set, or with ``once`` until caught up.

        Without ``table`` it goes on with the one followed before. The text is not copied unless ``store_text``.
        ``where`` is on the table's columns.
        """
        from lshdb.jobs.following import attaching
        from lshdb.jobs.following.follower import Follower

        if not once:
            self._connections.require_own("follow without once=True")
        texts = [text_field] if isinstance(text_field, str) else list(text_field)
        conditions = self._filter(where)
        request = attaching.Request(table, id_field, texts, list(metadata_fields), conditions, store_text, resync)
        with self._connections.session() as session:
            attaching.attach(session, self.name, request)
        return Follower(self._connections, self.name, once, stop or threading.Event(), on_change).run()

    def unfollow(self) -> None:
        """Remove the trigger. The documents stay, and can be written to again."""
        from lshdb.index.follow import triggers

        def attempt() -> None:
            with generations.locked(session, self.name) as lock:
                if not triggers.detach(lock):
                    raise LshdbError(f'The collection "{self.name}" does not follow a table.')

        with self._connections.session() as session:
            waiting.in_brief_tries(attempt, "the followed table")

    # Reading

    def get(self, ids: Any) -> list[Document]:
        """The documents of these ids that exist, in the order asked."""
        return self._snapshots.attempt(reading.documents, list(_ids(ids)))

    def __getitem__(self, id: Any) -> Document:
        """One document, or a ``NotFoundError``."""
        if found := self.get([key := as_id(id)]):
            return found[0]
        raise reading.no_document(self.name, key)

    def count(self, *, where: Where = None) -> int:
        """How many documents pass the filter."""
        conditions = self._filter(where)
        with self._snapshots.take() as (session, generation):
            selecting.check(session, [generation], conditions)
            return reading.count_passing(session, generation, conditions) if conditions else generation.documents

    def documents(self, *, where: Where = None) -> Iterator[Document]:
        """Every document, oldest first."""
        conditions = self._filter(where)

        def produce(session: Session, generation: Generation) -> Iterator[Document]:
            for records in reading.all_records(session, generation, conditions):
                yield from (record.document(generation.settings) for record in records)

        return self._snapshots.stream(produce, conditions)

    __iter__ = documents

    def export(self, file: File, *, format: str | None = None, where: Where = None) -> None:
        """Write the documents to a file. If the text is stored, they load back with nothing lost."""
        from lshdb.formats import format_of
        from lshdb.output.rows import exported, save

        format = format or format_of(file, usual="jsonl")
        save(file, *exported(self.documents(where=where), self.settings.store_text, format), format)

    def signatures(self, *, num_perm: int | None = None, features: bool = False, where: Where = None) -> Iterator[Any]:
        """Each document's ``Signature``, the oldest first. Position j is the same hash function in every collection.

        With ``features`` each position is a field of its own, and has a value that survives a cast to float32.
        """
        if num_perm is not None:
            check_count(option("num_perm"), num_perm, 1, limits.NUM_PERM)
        conditions = self._filter(where)

        def produce(session: Session, generation: Generation) -> Iterator[Any]:
            length = num_perm or generation.settings.banding.num_perm
            found = reading.all_signatures(session, generation, length, conditions)
            if not features:
                return found
            row = features_of_length(length)._make
            return (row([key, *as_features(np.array(values)).tolist()]) for key, values in found)

        return self._snapshots.stream(produce, conditions)

    # Searching

    def search(
        self,
        query: Any,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where = None,
        exact: bool = False,
        top: int | None = None,
        measure: str = "jaccard",
    ) -> list[Match]:
        """The documents similar to a text, byte string or set of items; best first, then oldest.

        ``exact`` does without the bands, as does a threshold below the collection's. ``top`` gives that many
        nearest documents, whatever their similarity. With ``measure="containment"``, a document's score is the
        share of the query that it holds.
        """
        return searching.search(self._snapshots, query, Search.checked(threshold, limit, where, exact, top, measure))

    def similar_to(
        self,
        id: Any,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where = None,
        exact: bool = False,
        top: int | None = None,
        measure: str = "jaccard",
    ) -> list[Match]:
        """Like ``search``, for a stored document, which is left out of the answer."""
        search = Search.checked(threshold, limit, where, exact, top, measure)
        return self._snapshots.attempt(matches.by_id, as_id(id), search)

    def search_many(
        self,
        queries: Iterable[Any],
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where = None,
        exact: bool = False,
        top: int | None = None,
        measure: str = "jaccard",
    ) -> list[list[Match]]:
        """A list of matches for each query: several times faster than as many searches."""
        if isinstance(queries, str | bytes):
            raise UsageError("search_many takes a list of queries. For one, use search.")
        return searching.search_many(
            self._snapshots, queries, Search.checked(threshold, limit, where, exact, top, measure)
        )

    def search_from(
        self,
        queries: Any,
        *,
        threshold: float | None = None,
        limit: int | None = None,
        where: Where = None,
        exact: bool = False,
        top: int | None = None,
        measure: str = "jaccard",
        skip_bad: bool | Reject = False,
    ) -> Iterator[QueryMatch]:
        """Search for each record of anything that ``add`` takes. A query with no id is known by its line number."""
        return searching.search_from(
            self._snapshots, as_source(queries), Search.checked(threshold, limit, where, exact, top, measure), skip_bad
        )

    def compare(self, id_a: Any, id_b: Any, *, explain: bool = False) -> Any:
        """The similarity of two stored documents, its MinHash estimate, and how much of each the other holds.

        ``explain`` gives every step instead, as ``lshdb.compare`` does.
        """
        ids = [as_id(id_a), as_id(id_b)]
        with self._snapshots.take() as (session, generation):
            sketch_of = reading.sketches_of(session, generation, ids)
            sets = reading.sets(session, np.array([sketch_of[key] for key in ids]))
            if explain:
                from lshdb.jobs import explaining

                return explaining.of_stored(session, generation, ids, sets)
        return compare_sets(sets, generation.settings.banding.num_perm)

    def passages(self, text: str | None = None, *, id: Any = None, **how: Unpack[PassageOptions]) -> list[Passage]:
        """The passages that a text, or a stored document, shares with others; best source first."""
        if (text is None) == (id is None):
            raise UsageError("Give either a text or the id of a stored document.")
        if text is None:
            query: tuple[Any, ...] = tuple(self[id])
        else:
            query = ("text", searching.as_query(text, settings := self.settings)[0])
            filters.scope_for(filters.parse(how.get("where")), settings.scope)
        return [Passage._make(row[1:]) for row in self._checking([query], text is None, how).rows(skip_bad=False)]

    def passages_from(
        self,
        queries: Any,
        *,
        summary: bool = False,
        by_source: bool = False,
        submissions: bool = False,
        skip_own_id: bool = False,
        skip_bad: bool | Reject = False,
        **how: Unpack[PassageOptions],
    ) -> Iterator[Any]:
        """The passages of each record of anything that ``add`` takes; or with ``summary``, one row for each record.

        ``by_source`` gives a row for each record and each of its sources, the largest share first. With
        ``submissions``, each entry at the top of a folder or a zip takes the place of a record in those two.
        A file is not compared with its own stored version. With ``skip_own_id``, no record is.
        """
        if summary and by_source:
            raise UsageError(f"Give {option('summary', True)} or {option('by_source', True)}, not both.")
        checking = self._checking(as_source(queries, submissions=submissions), skip_own_id, how)
        if by_source:
            return checking.shares(skip_bad)
        return checking.summaries(skip_bad) if summary else checking.rows(skip_bad)

    def passages_report(
        self,
        queries: Any,
        file: File,
        *,
        submissions: bool = False,
        skip_own_id: bool = False,
        skip_bad: bool | Reject = False,
        **how: Unpack[PassageOptions],
    ) -> None:
        """Write what ``passages_from`` finds as a page that ranks the texts, and shows each with its sources."""
        from lshdb.output.atomic import check_output

        source = as_source(queries, submissions=submissions)
        check_output(file, source.files())
        self._checking(source, skip_own_id, how).report(file, skip_bad)

    def _checking(self, queries: Any, skip_own_id: bool, how: PassageOptions) -> Checking:
        from lshdb.jobs.passages.checking import Checking, as_request

        return Checking(self._snapshots, as_source(queries), as_request(how, self.settings), skip_own_id)

    # Pairs and clusters

    def pairs(
        self,
        *,
        threshold: float | None = None,
        against: Collection | str | None = None,
        where: Where = None,
        exact: bool = False,
        candidates: bool = False,
        top: int | None = None,
        one_to_one: bool = False,
        since: date | str | None = None,
        unreviewed: bool = False,
        with_text: bool = False,
    ) -> Iterator[Any]:
        """Each pair once, streamed, with the older document first; or with ``against``, this collection's first.

        ``top`` gives each document with that many nearest others. ``one_to_one`` puts each in at most one pair.
        ``since`` keeps those with a document that was written since then. A pair that was judged different is never
        listed, and with ``unreviewed`` nor is one that was judged the same.
        ``with_text`` adds both texts and the verdict.
        """
        from lshdb.index.search import all_pairs

        threshold = None if threshold is None else check_threshold(threshold)
        top = None if top is None else check_count(option("top"), top, 1)
        other, conditions = self._name_of(against), self._filter(where)
        moment = None if since is None else filters.moment("since", since)
        request = all_pairs.Request(
            threshold, other, conditions, exact, candidates, top, one_to_one, moment, unreviewed
        )

        def produce(session: Session, generation: Generation) -> Iterator[Any]:
            found = all_pairs.pairs(session, generation, request)
            if not with_text:
                return found
            from lshdb.jobs import pair_texts

            theirs = generation if other is None else generations.live(session, other)
            return pair_texts.with_text(session, generation, theirs, found)

        return self._snapshots.stream(produce)

    def review(self, rows: Any) -> ReviewResult:
        """Store verdicts on pairs, all or none: "same", "different", or None to withdraw one.

        ``rows`` are ``(id_a, id_b, verdict)``, or records, a data frame or a file with those three fields. In
        the rows of ``pairs``, which have a similarity or the texts, an empty verdict changes nothing.
        """
        from lshdb.jobs import reviewing

        return reviewing.review(self._snapshots, rows)

    def clusters(self, *, where: Where = None) -> Iterator[Member]:
        """The members of every cluster of two or more: the largest cluster first, and its oldest member first.

        With ``where``, they are those of a collection that held only the documents that pass.
        """
        from lshdb.index.clusters import membership, subsets

        if conditions := self._filter(where):
            return self._snapshots.stream(partial(subsets.members, conditions=conditions), conditions)
        return self._snapshots.stream(membership.members)

    def dedup(
        self,
        *,
        keep: str | Sequence[str] = "oldest",
        where: Where = None,
        delete: bool = False,
        before_commit: Callable[[Sequence[Duplicate]], None] | None = None,
    ) -> Iterator[Duplicate]:
        """The documents that match a kept one. With ``delete`` they are gone, in one transaction, on return.

        ``keep`` is oldest, newest, longest, min:KEY or max:KEY, or a list of them, whose later rules break ties.
        ``where`` leaves all other documents out of it.
        ``before_commit`` is given the list first, to put it somewhere safe. If it raises, nothing is deleted.
        """
        from lshdb.index import deduplicating

        rule, conditions = Keep.checked(keep), self._filter(where)

        def produce(session: Session, generation: Generation) -> Iterator[Duplicate]:
            deduplicating.check(session, generation, rule, conditions)
            return chain.from_iterable(deduplicating.duplicates(session, generation, rule, conditions))

        if not delete:
            return self._snapshots.stream(produce)
        with self._connections.session() as session:
            return iter(deduplicating.delete(session, self.name, rule, conditions, before_commit))

    # Administration

    def survey(self, *, examples: int = 10) -> Survey:
        """How the pairs and clusters are spread, with the closest pairs and the largest clusters as examples."""
        from lshdb.index.admin import surveying

        with self._snapshots.take() as (session, generation):
            return surveying.survey(session, generation, check_count("examples", examples, 0))

    def stats(self) -> Stats:
        """Counts, sizes and settings."""
        from lshdb.index.admin import statistics

        with self._snapshots.take() as (session, generation):
            return statistics.stats(session, generation)

    def tune(
        self,
        *,
        threshold: float | None = None,
        truth: Iterable[tuple[Any, Any]] | None = None,
        against: Collection | str | None = None,
        sample: int = 20_000,
        bands: int | None = None,
        rows: int | None = None,
    ) -> Tuning:
        """Try other thresholds on a sample; and with known pairs of ids, other units and shingle sizes too.

        With ``against`` the pairs lie between this collection and that one. ``bands`` and ``rows`` are tried at
        ``threshold``, or else at the present one, in place of those that lshdb would choose.
        """
        from lshdb.jobs.tuning import tuning

        other, most = self._name_of(against), check_count(option("sample"), sample, 2)
        with self._snapshots.take() as (session, generation):
            others = [] if other is None else [generations.live(session, other)]
            return tuning.tune(
                session, [generation, *others], {"threshold": threshold, "bands": bands, "rows": rows}, truth, most
            )

    def rebuild(self, *, progress: Progress | None = None, **options: Unpack[Options]) -> Settings:
        """Index again with other settings, from what is stored. Searches and writes go on meanwhile.

        A collection that stores its text also moves to the latest word rules, unless ``word_rules`` is given.
        """
        from lshdb.index.admin import rebuilding

        options["template"] = read_templates(options.get("template"), options.get("unit") or self.settings.unit)
        self._snapshots.generation = rebuilding.rebuild(self._connections, self.name, options, self._counter(progress))
        return self._snapshots.generation.settings

    def check(self, *, repair: bool = False, progress: Progress | None = None) -> list[Problem]:
        """Find damage; with ``repair``, index the documents afresh if there is any."""
        from lshdb.index.checks import checking

        with self._connections.session() as session:
            problems = checking.check_indexes(session, repair)
        return problems + checking.check(self._connections, self.name, repair, self._counter(progress))

    def report(self, file: File) -> None:
        """Write one self-contained HTML page about the collection."""
        from lshdb.output.pages.overview import write_overview

        write_overview(file, self.stats(), self.survey(), self.settings)

    def _name_of(self, other: Collection | str | None) -> str | None:
        if isinstance(other, Collection) and other._connections is not self._connections:
            raise UsageError("Both collections must come from one database object.")
        return other.name if isinstance(other, Collection) else other

    def _filter(self, where: Where) -> Filter | None:
        """For all but the searches and the gate, which keep within a scope anyway."""
        conditions = filters.parse(where)
        return conditions.for_scope(self.settings.scope) if conditions else None

    def _counter(self, progress: Progress | None) -> Callable[[int], None]:
        total, done = len(self), 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            if progress:
                progress(done, min(1, done / max(total, 1)))

        return advance


def _ids(ids: Any) -> Iterator[str]:
    """One id or several."""
    return map(as_id, [ids] if isinstance(ids, str | bytes | bytearray) or not isinstance(ids, Iterable) else ids)
