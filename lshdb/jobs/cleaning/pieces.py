"""Cuts the input into *pieces*, each of which one task reads. A piece is a list of *parts*, in the input's order.

A part is a whole shard, or a span of a large one. Many small shards make one piece, so that they do not each pay for a
task. The pieces get smaller towards the end, so that the workers finish at about the same time. How the input is cut
never changes the result.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice, pairwise
from typing import NamedTuple

from lshdb.errors import BadRecordError
from lshdb.jobs.cleaning.shards import Shard, Shards
from lshdb.jobs.tasks.sizes import work_of
from lshdb.records.entries import Origin
from lshdb.sketch.shingles import Unit
from lshdb.sources import encodings
from lshdb.sources.fields import Placed
from lshdb.sources.files import Files, compression_of
from lshdb.sources.folders.listing import File
from lshdb.sources.spans import Span
from lshdb.sources.tables import parquet

# These are amounts of work, as ``work_of`` counts it.
_SMALLEST_PIECE = 2 << 20
_LARGEST_PIECE = 512 << 20  # It bounds what a kill wastes. Only a file that cannot be cut is larger.
_PIECES_FOR_EACH_WORKER = 2  # A piece takes this share of what is left to each worker: 2 is a half.
_SPANS_FOR_EACH_WORKER = 32
_MOST_SPANS_OF_A_ROW_GROUP = 8  # Each of them must decode the rows before it too.


class Part(NamedTuple):
    shard: Shard
    span: Span | None
    size: int  # the bytes that it takes as it is stored
    work: int


def whole(shards: Shards, unit: Unit) -> list[Part]:
    """A part for each shard."""
    return [
        Part(shard, None, shard.file.size or 0, work_of(shard.file, shard.kind, unit))
        if shard.file
        else Part(shard, None, 0, 0)
        for shard in shards.all
    ]


def plan(shards: Shards, parts: list[Part], workers: int) -> list[list[Part]]:
    """Only the first part of a piece can begin in the middle of a file."""
    work_left = sum(part.work for part in parts)
    span_work = _bounded(work_left // (workers * _SPANS_FOR_EACH_WORKER))
    # Cutting a file takes a look inside it, so only the few that could keep the other workers waiting are cut.
    too_large = max(work_left // (4 * workers), 2 * _SMALLEST_PIECE)

    pieces: list[list[Part]] = []
    room = 0
    for uncut in parts:
        for part in _cut(shards, uncut, span_work, workers) if uncut.work > too_large else [uncut]:
            if not pieces or part.work > room:
                pieces.append([])
                room = _bounded(work_left // (workers * _PIECES_FOR_EACH_WORKER))
            _append(pieces[-1], part)
            room -= part.work
            work_left -= part.work
    return pieces


def _bounded(work: int) -> int:
    return min(max(work, _SMALLEST_PIECE), _LARGEST_PIECE)


def _append(piece: list[Part], part: Part) -> None:
    """Two spans of one file become one."""
    last = piece[-1] if piece else None
    if last and last.span and part.span and last.shard is part.shard:
        piece[-1] = Part(part.shard, Span(last.span.start, part.span.end), last.size + part.size, last.work + part.work)
    else:
        piece.append(part)


def _cut(shards: Shards, part: Part, span_work: int, workers: int) -> list[Part]:
    """A file that cannot be cut stays whole. So does a damaged one, which reading it will report."""
    shard = part.shard
    assert shard.file
    assert shards.files
    count = -(-part.work // span_work)
    spans: list[Span] = []
    with suppress(BadRecordError, OSError):
        if (
            shard.kind in ("jsonl", "parquet")
            and not shard.obstacle
            and _can_be_cut(shards.files, shard.file, shard.kind)
        ):
            is_lines = shard.kind == "jsonl"
            spans = (
                _evenly(Span(0, part.size), count)
                if is_lines
                else _parquet_spans(shards.files, shard.file, count, workers)
            )
    if len(spans) < 2:
        return [part]
    shares = [(span.end - span.start) / spans[-1].end for span in spans]
    return [
        Part(shard, span, round(share * part.size), round(share * part.work))
        for span, share in zip(spans, shares, strict=True)
    ]


def _can_be_cut(source: Files, file: File, kind: str) -> bool:
    """It must be neither compressed, nor in a zip, nor in another encoding than UTF-8, so that any line can be read.

    It must also get as far as its first record. A file that fails before that may be skipped, and then only as a whole.
    """
    with file.open() as stream:
        encoding = encodings.of_file(stream.peek(3), source.encoding) if kind == "jsonl" else None
        if not stream.seekable() or compression_of(stream) or encoding not in (None, encodings.UTF_8):
            return False
    first: list[Placed] = []

    def take_the_first(records: Iterator[Placed]) -> Iterator[Placed]:
        first.extend(islice(records, 1))
        yield from ()

    list(replace(source).read_one(file, kind, "word", reject=lambda _: None, watch=take_the_first))
    return bool(first)


def _parquet_spans(source: Files, file: File, count: int, workers: int) -> list[Span]:
    with ExitStack() as stack:
        opened = source.open(file, "parquet", Origin(file.path, "row"), "word", stack)
        groups = parquet.row_groups(parquet.open_parquet(opened))
    # Row groups are cut only if there are too few of them to go round.
    cuts = (
        min(-(-count // max(len(groups), 1)), _MOST_SPANS_OF_A_ROW_GROUP, workers) if len(groups) < 4 * workers else 1
    )
    return [span for group in groups for span in _evenly(group, cuts)]


def _evenly(span: Span, count: int) -> list[Span]:
    bounds = [span.start + (span.end - span.start) * number // count for number in range(count + 1)]
    return [Span(start, end) for start, end in pairwise(bounds) if start < end]
