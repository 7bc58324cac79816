"""The commands for files, which need no database."""

from __future__ import annotations

import shutil
from itertools import chain
from typing import Any

import click

import lshdb
from lshdb.cli.options import (
    INPUT,
    Reading,
    command,
    database,
    keep_option,
    output_options,
    reading_options,
    settings_options,
    without,
    workers_option,
)
from lshdb.cli.printing import Output, say, show, stage_progress
from lshdb.results import CleanResult, Dropped, Found

_RECORDS_NAMED = 5
_CHARACTERS_QUOTED = 50


_ONLY_FOR_COLLECTIONS = (
    *("item_field", "weight_field", "ids"),
    *("no_scope", "passages", "containment", "min_words", "store_text"),
)
_scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Run the tasks on this Dask cluster.")
_work_dir_option = click.option(
    "--work-dir", metavar="DIR", help="For the tasks' results. Every worker must see it.  [default: $TMPDIR]"
)


@without(*_ONLY_FOR_COLLECTIONS)
@command()
@click.argument("sources", nargs=-1, type=INPUT, required=True)
@keep_option()
@workers_option
@_scheduler_option
@_work_dir_option
@reading_options
@settings_options
@output_options
def find(sources: tuple[str, ...], reading: Reading, settings: dict[str, Any], output: Output, **how: Any) -> None:
    """List the near-duplicates in folders or files.

    It needs no database, and changes nothing. -o FILE.html writes a page that shows how they differ.
    """
    from lshdb.output.found import cluster_lines, summary_lines

    if not output.to_stdout:
        how |= {"output": output.file, "format": output.format}
    with stage_progress() as advance:
        result = lshdb.find(
            reading.source(sources), skip_bad=reading.skip_bad or True, status=advance, **how, **settings
        )
    width = shutil.get_terminal_size().columns
    if output.for_people:
        for line in chain(cluster_lines(result, width), [""] if result else []):
            show(line)
    elif output.to_stdout:
        output.rows(Found._fields, result)
    for line in summary_lines(result, width, explains_marks=output.for_people):
        say(line)
    if output.page:
        say(f"Wrote {output.page}.")


@without(*_ONLY_FOR_COLLECTIONS)
@command()
@click.argument("sources", nargs=-1, type=INPUT, required=True)
@click.option("--output-dir", metavar="DIR", help="Where to write the files.  [default: only list the rows]")
@keep_option("oldest, newest, longest, min:KEY, max:KEY, or all to drop no duplicate")
@click.option("--annotate", is_flag=True, help="Drop nothing, and add each row's cluster, its size and the verdict.")
@click.option("--paragraphs", is_flag=True, help="Also cut the paragraphs that duplicate one of an earlier row.")
@click.option(
    "--against",
    type=INPUT,
    metavar="SOURCE",
    multiple=True,
    help="Also drop the rows that contain a record of this benchmark; repeatable.",
)
@click.option(
    "--against-field",
    metavar="NAME",
    multiple=True,
    help="The benchmarks' text field; repeatable.  [default: the sources']",
)
@click.option(
    "--against-words", type=int, metavar="N", default=13, show_default=True, help="The run of words that makes a leak."
)
@click.option(
    "--against-share", type=float, metavar="S", default=0.0, help="The least share of a record that a row must hold."
)
@click.option("--collection", metavar="C", help="Drop what earlier runs kept here, and remember what this one keeps.")
@click.option("--overwrite", is_flag=True, help="With --collection: replace an output whose source has changed.")
@workers_option
@_scheduler_option
@_work_dir_option
@reading_options
@settings_options
@output_options
def clean(
    sources: tuple[str, ...],
    collection: str | None,
    overwrite: bool,
    reading: Reading,
    settings: dict[str, Any],
    output: Output,
    **how: Any,
) -> None:
    """Write a data set's files again without their duplicates.

    It lists the rows that were dropped. Sources and outputs may be URLs such as s3://bucket/folder.
    After a kill, the same command goes on.
    """
    if collection and not how["output_dir"]:
        raise click.UsageError("--collection remembers the rows as kept, so they must be written. Give --output-dir.")
    if how["annotate"] and not how["output_dir"]:
        raise click.UsageError("--annotate adds fields to the files, so they must be written. Give --output-dir.")
    if overwrite and collection is None:
        raise click.UsageError("--overwrite goes with --collection. Other outputs are replaced anyway.")
    source = reading.source(sources)
    if not output.to_stdout:
        how |= {"output": output.file, "format": output.format}
    with stage_progress() as advance:
        how |= {"skip_bad": reading.skip_bad, "status": advance, **settings}
        if collection is None:
            result = lshdb.clean(source, **how)
        else:
            result = database().clean(source, collection=collection, overwrite=overwrite, **how)
    if output.for_people:
        output.rows(("row", "reason", "other", "similarity"), map(_for_people, result.dropped))
    elif output.to_stdout:
        output.rows(Dropped._fields, result.dropped)
    _summarise(result, how["annotate"], how["paragraphs"])
    if not (output.to_stdout or how["output_dir"]):
        say(f"{output.file} lists what would be dropped. To write the cleaned files, give --output-dir.", one_line=True)


def _for_people(row: Dropped) -> tuple[str, str, str, float | None]:
    """The eight fields do not fit a terminal, so each side's three become one."""
    other = _place(row.other_file, row.other_row, row.other_id)
    return _place(row.file, row.row, row.id), row.reason, other, row.similarity


def _place(file: str | None, row: int | None, own_id: str | None) -> str:
    place = ":".join(str(part) for part in (file, row) if part is not None)
    return f"{place} ({own_id})" if own_id and own_id != file else place


def _summarise(result: CleanResult, annotated: bool, has_paragraphs: bool) -> None:
    done = "marked" if annotated else "dropped"
    verdicts = f"{result.duplicates:,} {done} as duplicates and {result.contaminated:,} as contaminated"
    unjudged = f" {result.rejected:,} bad records were kept as they are." if result.rejected else ""
    say(f"{result.read:,} rows read, {result.read if annotated else result.kept:,} kept; {verdicts}.{unjudged}")
    if has_paragraphs:
        fate = "stay whole, marked as duplicates" if annotated else "were dropped"
        emptied = f" {result.emptied:,} rows had no other words, and {fate}." if result.emptied else ""
        say(f"{result.paragraphs:,} paragraphs were cut.{emptied}")
    if result.largest_cluster:
        size, file, row, opening = result.largest_cluster
        say(f"The largest cluster has {size:,} rows, from {file}, row {row}{_quoted(opening)}", one_line=True)
    for benchmark, rows in result.leaks.items():
        say(f"Rows contaminated by {benchmark}: {rows:,}", one_line=True)
    if result.leaked_records:
        say("The records that took the most rows:")
    for record in result.leaked_records[:_RECORDS_NAMED]:
        own_id = f" (id {record.id})" if record.id else ""
        say(f"  {record.rows:,} for {record.file}, row {record.row}{own_id}{_quoted(record.text)}", one_line=True)


def _quoted(text: str) -> str:
    """Its first words."""
    words = " ".join(text[:1000].split())
    if len(words) > _CHARACTERS_QUOTED:
        end = words.rfind(" ", _CHARACTERS_QUOTED // 2, _CHARACTERS_QUOTED + 1)
        words = words[: end if end > 0 else _CHARACTERS_QUOTED] + "…"
    return f': "{words}"' if words else ""


COMMANDS = [find, clean]
