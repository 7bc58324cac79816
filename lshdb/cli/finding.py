"""Commands that find similar documents."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click

import lshdb
from lshdb.cli.options import (
    INPUT,
    SIMILARITY,
    Reading,
    command,
    confirm,
    exactly_one,
    keep_option,
    mention_if_file,
    output_options,
    reading_options,
    stored,
    where_option,
    yes_option,
)
from lshdb.cli.printing import ClosedPipe, Output, say
from lshdb.errors import LshdbError
from lshdb.results import Duplicate, Match, Member, Pair, PairWithText, QueryMatch, Signature, features_of_length

_threshold = click.option("--threshold", type=SIMILARITY, help="The lowest similarity.  [default: the collection's]")
_exact = click.option("--exact", is_flag=True, help="Do without the bands, and miss nothing.")


@command()
@click.argument("collection")
@click.argument("text", required=False)
@click.option("--file", "path", type=INPUT, metavar="FILE", help="Search for this file's content; - is standard input.")
@click.option("--id", "key", metavar="ID", help="Search for a stored document.")
@click.option("--item", "items", metavar="ITEM", multiple=True, help="Search for a set of items; repeat for each.")
@click.option(
    "--from", "sources", type=INPUT, metavar="SOURCE", multiple=True, help="Search for each record of a file or folder."
)
@_threshold
@click.option("--limit", type=click.IntRange(0), help="At most this many matches a query.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="The K nearest, whatever the threshold.")
@click.option(
    "--measure",
    type=click.Choice(["jaccard", "containment"], case_sensitive=False),
    default="jaccard",
    show_default=True,
    help="Containment is the share of the query that a document holds.",
)
@where_option
@_exact
@reading_options
@output_options
def search(
    collection: str,
    text: str | None,
    path: str | None,
    key: str | None,
    items: tuple[str, ...],
    sources: tuple[str, ...],
    reading: Reading,
    output: Output,
    **how: Any,
) -> None:
    """Find the documents similar to a text, best first."""
    exactly_one(**{"TEXT": text, "--file": path, "--id": key, "--item": items, "--from": sources})
    target = stored(collection)
    mention_if_file(text)
    if text is not None and target.settings.unit == "item" and not text.startswith(("[", "{")):
        raise click.UsageError(f'"{collection}" holds sets of items. Give each with --item.')
    if sources:
        output.rows(QueryMatch._fields, target.search_from(reading.source(sources), skip_bad=reading.skip_bad, **how))
    elif key is not None:
        output.rows(Match._fields, target.similar_to(key, **how))
    else:
        query = (items or text) if path is None else reading.document(path, target.settings.form)
        output.rows(Match._fields, target.search(query, **how))


@command()
@click.argument("collection")
@_threshold
@click.option("--against", metavar="OTHER", help="Pairs between this collection and another.")
@where_option
@_exact
@click.option("--candidates", is_flag=True, help="Add the band hits that fail verification.")
@click.option("--top", type=click.IntRange(1), metavar="K", help="Each document with its K nearest others.")
@click.option("--one-to-one", is_flag=True, help="Put each document in at most one pair, best first.")
@click.option(
    "--since", metavar="TIME", help="Only pairs with a document written since then, such as 2026-03-01 or now-30d."
)
@click.option("--unreviewed", is_flag=True, help="Only pairs that have no verdict.")
@click.option("--with-text", is_flag=True, help="Add both texts and the verdict.")
@output_options
def pairs(collection: str, output: Output, **how: Any) -> None:
    """List every similar pair once.

    -o also takes a .xlsx file, in which to review them.
    """
    output.rows((PairWithText if how["with_text"] else Pair)._fields, stored(collection).pairs(**how))


@command()
@click.argument("collection")
@click.argument("table", type=INPUT, metavar="FILE")
@click.option("--sheet", metavar="NAME", help="Of a workbook.")
@click.option("--encoding", metavar="NAME", help="Of a text file.  [default: utf-8]")
@output_options
def review(collection: str, table: str, output: Output, **how: Any) -> None:
    """Store verdicts on pairs: same or different.

    FILE is a table with the columns id_a, id_b and verdict. A pair that is judged different is listed no more, and
    neither document is dropped for the other. In a listing by pairs, an empty verdict changes nothing. In a table
    of only those three columns, it withdraws the earlier one.
    """
    output.record(stored(collection).review(lshdb.read(table, **how)))


@command()
@click.argument("collection")
@where_option
@output_options
def clusters(collection: str, where: tuple[str, ...], output: Output) -> None:
    """List the clusters of two or more, largest first."""
    output.rows(Member._fields, stored(collection).clusters(where=where))


@command()
@click.argument("collection")
@keep_option()
@where_option
@click.option("--delete", is_flag=True, help="Remove them.")
@yes_option
@output_options
def dedup(collection: str, delete: bool, yes: bool, output: Output, **how: Any) -> None:
    """List the documents that duplicate a kept one."""
    target = stored(collection)
    if delete and not yes:
        confirm(f'Remove {sum(1 for _ in target.dedup(**how)):,} duplicates from "{collection}"?', yes)
    if not delete:
        output.rows(Duplicate._fields, target.dedup(**how))
        return

    def write_list(duplicates: Sequence[Duplicate]) -> None:
        try:
            output.rows(Duplicate._fields, duplicates)
        except (ClosedPipe, OSError, LshdbError) as error:
            reason = "its reader has gone" if isinstance(error, ClosedPipe) else str(error).rstrip(".")
            raise LshdbError(f"Nothing was removed, because the list could not be written: {reason}.") from error

    target.dedup(delete=True, before_commit=write_list, **how)
    say(f"The duplicates were removed; {len(target):,} documents remain.")


@command()
@click.argument("collection")
@click.option("--num-perm", type=int, help="Values in a signature.  [default: the collection's bands times rows]")
@click.option("--features", is_flag=True, help="A column for each position, with values that float32 holds exactly.")
@where_option
@output_options
def signatures(collection: str, output: Output, **how: Any) -> None:
    """Print MinHash signatures.

    For a model, give --features. -o also takes a .npz file.
    """
    target = stored(collection)
    rows = target.signatures(**how)
    row = features_of_length(how["num_perm"] or target.settings.banding.num_perm) if how["features"] else Signature
    output.rows(row._fields, rows)


COMMANDS = [search, pairs, review, clusters, dedup, signatures]
