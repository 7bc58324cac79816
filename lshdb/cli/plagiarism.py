"""Commands that show evidence: shared passages, two texts side by side, and the report."""

from __future__ import annotations

import os
import sys
from typing import Any

import click

import lshdb
from lshdb.cli.options import (
    INPUT,
    OUTPUT,
    Reading,
    command,
    exactly_one,
    mention_if_file,
    output_options,
    reading_options,
    stored,
)
from lshdb.cli.printing import Output, closing_pipe, say
from lshdb.formats import OUTPUT_FORMATS, split_extension
from lshdb.results import Passage, QueryPassage


@command()
@click.argument("collection")
@click.argument("text", required=False)
@click.option("--file", "path", type=INPUT, metavar="FILE", help="Check this file; - is standard input.")
@click.option("--id", "key", metavar="ID", help="Check a stored document against the others.")
@click.option(
    "--from", "sources", type=INPUT, metavar="SOURCE", multiple=True, help="Check each record of a file or folder."
)
@click.option(
    "--min-containment",
    type=click.FloatRange(0, 1),
    default=0,
    help="Only sources with this share of the text's words.",
)
@reading_options
@output_options
def passages(
    collection: str,
    text: str | None,
    path: str | None,
    key: str | None,
    sources: tuple[str, ...],
    min_containment: float,
    reading: Reading,
    output: Output,
) -> None:
    """Find the runs of words that a text shares with stored documents.

    -o FILE.html writes the evidence side by side.
    """
    exactly_one(**{"TEXT": text, "--file": path, "--id": key, "--from": sources})
    target = stored(collection)
    mention_if_file(text)
    if sources:
        queries: Any = reading.source(sources)
    elif path is not None:  # under its id, so that a stored file is not found in itself
        queries = [(path if path == "-" else os.path.realpath(path), reading.document(path, "word"))]
    else:
        queries = [target[key]] if key is not None else [("The text", text)]
    how: dict[str, Any] = {"min_containment": min_containment, "skip_bad": reading.skip_bad}
    how["skip_own_id"] = key is not None or path not in (None, "-")
    if output.page:
        target.passages_report(queries, output.page, **how)
        say(f"Wrote {output.page}.")
    else:
        found = target.passages_from(queries, **how)
        output.rows(
            QueryPassage._fields if sources else Passage._fields, (row if sources else row[1:] for row in found)
        )


@command()
@click.argument("a", type=INPUT)
@click.argument("b", type=INPUT)
@click.option("--text", "are_texts", is_flag=True, help="A and B are the texts themselves.")
@click.option("--collection", metavar="C", help="A and B are ids in this collection.")
@click.option(
    "--unit",
    type=click.Choice(["word", "char", "byte", "item"], case_sensitive=False),
    help="[default: word]",
)
@click.option("--shingle-size", type=int)
@click.option("--min-words", type=int, help="The shortest passage to mark.  [default: 8]")
@click.option("--encoding", metavar="NAME", help="Of the files.  [default: utf-8]")
@output_options
def compare(
    a: str,
    b: str,
    are_texts: bool,
    collection: str | None,
    unit: str | None,
    shingle_size: int | None,
    min_words: int | None,
    encoding: str | None,
    output: Output,
) -> None:
    """Compare two files, and mark the passages that they share.

    Files and texts need no database. -o FILE.html writes them side by side.
    """
    from lshdb.entries import split_items
    from lshdb.settings import DEFAULT_MIN_WORDS

    if collection is not None:
        if are_texts or unit or shingle_size:
            raise click.UsageError("--collection has its own settings: it takes no --text, --unit or --shingle-size.")
        target = stored(collection)
        comparison, contents = target.compare(a, b), [target[key].text for key in (a, b)]
        min_words = min_words or target.settings.min_words
    else:
        reading = Reading({}, {"encoding": encoding}, False)
        contents = [
            (split_items(text) if unit == "item" else text) if are_texts else reading.document(text, unit or "word")
            for text in (a, b)
        ]
        comparison = lshdb.compare(*contents, unit=unit or "word", shingle_size=shingle_size)
    first, second = contents
    if output.page and not (isinstance(first, str) and isinstance(second, str)):
        raise click.UsageError("A page shows two texts, and these documents have none stored.")
    if not output.page:
        output.record(comparison)
    if (output.page or output.for_people) and isinstance(first, str) and isinstance(second, str):
        from lshdb.output.terminal import draw_marked
        from lshdb.report.evidence import side_by_side, write_comparison

        names, min_words = (
            ("A", "B") if are_texts else (a, b),
            DEFAULT_MIN_WORDS if min_words is None else min_words,
        )
        sides = side_by_side(first, second, lshdb.shared_passages(first, second, min_words=min_words))
        if output.page:
            write_comparison(output.page, names, sides, comparison, min_words)
            say(f"Wrote {output.page}.")
        else:
            with closing_pipe():
                for name, pieces in zip(names, sides, strict=True):
                    draw_marked(sys.stdout, name, [(piece.text, piece.marked) for piece in pieces])


@command()
@click.argument("collection")
@click.option("--output", "-o", "file", type=OUTPUT, metavar="FILE.html", required=True)
def report(collection: str, file: str) -> None:
    """Write one self-contained page about a collection."""
    if split_extension(file)[0] in ("pdf", "docx", "png", *OUTPUT_FORMATS):
        raise click.UsageError("The report is an HTML page. Name it FILE.html; a browser can print it as PDF.")
    stored(collection).report(file)
    say(f"Wrote {file}.")


COMMANDS = [passages, compare, report]
