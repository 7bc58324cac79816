"""The command for data sets."""

from __future__ import annotations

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
    workers_option,
)
from lshdb.cli.printing import Output, say, stage_progress
from lshdb.results import Dropped


@command()
@click.argument("sources", nargs=-1, type=INPUT, required=True)
@click.option("--output-dir", metavar="DIR", help="Where to write the files.  [default: only list the rows]")
@keep_option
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
@click.option("--collection", metavar="C", help="Drop what earlier runs kept here, and remember what this one keeps.")
@click.option("--overwrite", is_flag=True, help="With --collection: replace an output whose source has changed.")
@workers_option
@click.option("--scheduler", metavar="ADDRESS", help="Run the tasks on this Dask cluster.")
@click.option("--work-dir", metavar="DIR", help="For the tasks' results. Every worker must see it.  [default: $TMPDIR]")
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
    """Write a data set's files again without their duplicates, and list the rows that were dropped.

    Sources and outputs may be URLs such as s3://bucket/folder. After a kill, the same command goes on.
    """
    if collection and not how["output_dir"]:
        raise click.UsageError("--collection remembers the rows as kept, so they must be written. Give --output-dir.")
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
    if output.to_stdout:
        output.rows(Dropped._fields, result.dropped)
    unjudged = f" {result.rejected:,} bad records were kept as they are." if result.rejected else ""
    say(
        f"{result.read:,} rows read, {result.kept:,} kept; {result.duplicates:,} dropped as duplicates "
        f"and {result.contaminated:,} as contaminated.{unjudged}"
    )


COMMANDS = [clean]
