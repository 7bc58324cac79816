"""Commands that show evidence: shared passages, two texts side by side, and the report."""

from __future__ import annotations

import os
import shutil
import sys
from typing import Any

import click

import lshdb
from lshdb.cli.options import (
    INPUT,
    OUTPUT,
    SIMILARITY,
    Reading,
    banding_options,
    command,
    comparing_options,
    exactly_one,
    output_options,
    reading_options,
    stored,
    submissions_option,
    template_option,
    where_option,
)
from lshdb.cli.printing import Output, closing_pipe, say, show
from lshdb.formats import OUTPUT_FORMATS, split_extension
from lshdb.results import Explanation, Passage, PassageSummary, QueryPassage, SourceShare

_max_gap = click.option(
    "--max-gap",
    type=int,
    metavar="N",
    help="The most changed words that a passage bridges; 0 for verbatim runs.  [default: 4]",
)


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
@click.option("--summary", is_flag=True, help="One row for each text, with the share that it has from anywhere.")
@click.option("--by-source", is_flag=True, help="One row for each text and source, the largest share first.")
@submissions_option
@_max_gap
@click.option("--max-sources", type=int, metavar="N", help="Leave out text that over N documents share.")
@click.option("--ignore-quotes", is_flag=True, help="Leave out text between quotation marks.")
@template_option
@where_option
@reading_options
@output_options
def passages(
    collection: str,
    text: str | None,
    path: str | None,
    key: str | None,
    sources: tuple[str, ...],
    summary: bool,
    by_source: bool,
    reading: Reading,
    output: Output,
    **how: Any,
) -> None:
    """Find the passages that a text shares with stored documents.

    -o FILE.html ranks the texts, and shows each with its sources.
    """
    exactly_one(**{"TEXT": text, "--file": path, "--id": key, "--from": sources})
    if how["submissions"] and not sources:
        raise click.UsageError("--submissions goes with --from.")
    target = stored(collection)
    if text and os.path.exists(text):
        raise click.UsageError(f'"{text}" is a file or folder. To check what it holds, give --from {text}.')
    if sources:
        queries: Any = reading.source(sources)
    elif path is not None:  # under its id, so that a stored file is not found in itself
        queries = [(path if path == "-" else os.path.realpath(path), reading.document(path, target.settings.unit))]
    else:
        queries = [target[key]] if key is not None else [("The text", text)]
    how |= {"skip_bad": reading.skip_bad, "skip_own_id": key is not None or path not in (None, "-")}
    if output.page:
        target.passages_report(queries, output.page, **how)
        say(f"Wrote {output.page}.")
    elif summary or by_source:
        found = target.passages_from(queries, summary=summary, by_source=by_source, **how)
        output.rows((PassageSummary if summary else SourceShare)._fields, found)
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
@click.option("--explain", is_flag=True, help="Show each step, from the words to the bands and the verdict.")
@click.option("--threshold", type=SIMILARITY, help="With --explain: the lowest similarity of a match.  [default: 0.8]")
@banding_options
@comparing_options
@click.option("--min-words", type=int, help="The shortest passage to mark.  [default: 8]")
@_max_gap
@click.option("--encoding", metavar="NAME", help="Of the files.  [default: utf-8]")
@output_options
def compare(
    a: str,
    b: str,
    are_texts: bool,
    collection: str | None,
    explain: bool,
    threshold: float | None,
    banding: dict[str, Any],
    comparing: dict[str, Any],
    min_words: int | None,
    max_gap: int | None,
    encoding: str | None,
    output: Output,
) -> None:
    """Compare two files, and mark the passages that they share.

    Files and texts need no database. -o FILE.html writes them side by side.
    """
    matching = {"threshold": threshold, **banding}
    if collection is not None:
        if are_texts or any(value is not None for value in (comparing | matching).values()):
            raise click.UsageError("--collection has its own settings: it takes neither --text nor any of those.")
        target = stored(collection)
        comparison = target.compare(a, b, explain=explain)
        contents: list[Any] = [target[key].text for key in (a, b)]
        settings = target.settings
        comparing = {name: getattr(settings, name) for name in comparing}
        min_words = min_words or settings.min_words
    else:
        comparing["unit"] = comparing["unit"] or ("item" if comparing["weighted"] else "word")
        unit: Any = "weighted item" if comparing["weighted"] else comparing["unit"]
        contents = [a, b] if are_texts else [lshdb.read_document(path, unit=unit, encoding=encoding) for path in (a, b)]
        how: Any = {"explain": explain, **matching, **comparing}
        comparison = lshdb.compare(*contents, **how)
    if explain:
        _explain(comparison, output)
        return

    first, second = contents
    names = ("A", "B") if are_texts else (a, b)
    if not (isinstance(first, str) and isinstance(second, str) and comparing["unit"] not in ("item", "byte")):
        if output.page:
            raise click.UsageError("A page shows two texts, and these documents have none stored.")
        output.record(comparison)
    elif output.page:
        comparing["code_names"] = comparing.pop("names")
        lshdb.compare_report(first, second, output.page, names=names, min_words=min_words, max_gap=max_gap, **comparing)
        say(f"Wrote {output.page}.")
    else:
        output.record(comparison)
        if output.for_people:
            _draw(
                names,
                first,
                second,
                lshdb.shared_passages(first, second, min_words=min_words, max_gap=max_gap, **comparing),
            )


def _explain(steps: Explanation, output: Output) -> None:
    """In words, even into a pipe, unless a format or a file is named."""
    from lshdb.output.explaining import explanation_lines

    if output.page:
        raise click.UsageError("--explain writes no page. Leave out -o, or name a .json file.")
    if output.to_stdout and output.format in (None, "table"):
        show("\n".join(explanation_lines(steps, shutil.get_terminal_size().columns)).rstrip())
    else:
        fields = {**steps.comparison._asdict(), **steps._asdict(), "is_match": steps.is_match}
        del fields["comparison"]
        output.rows(list(fields), [list(fields.values())])


def _draw(names: tuple[str, str], first: str, second: str, shared: list[Passage]) -> None:
    from lshdb.output.pages.marking import side_by_side
    from lshdb.output.terminal import draw_marked

    with closing_pipe():
        for name, pieces in zip(names, side_by_side(first, second, shared), strict=True):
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
