"""The command for data sets."""

from __future__ import annotations

from typing import Any

import click

from lshdb.cli.options import (
    INPUT,
    Reading,
    command,
    database,
    keep_option,
    output_options,
    reading_options,
    settings_options,
)
from lshdb.cli.printing import Output, progress, say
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
@reading_options
@settings_options
@output_options
def clean(sources: tuple[str, ...], reading: Reading, settings: dict[str, Any], output: Output, **how: Any) -> None:
    """Write a data set's files again without their duplicates, and list the rows that were dropped."""
    if how["collection"] and not how["output_dir"]:
        raise click.UsageError("--collection remembers the rows as kept, so they must be written. Give --output-dir.")
    source = reading.source(sources)
    if not output.to_stdout:
        how |= {"output": output.file, "format": output.format}
    with progress("Cleaning", "rows") as advance:
        result = database().clean(source, skip_bad=reading.skip_bad, progress=advance, **how, **settings)
    if output.to_stdout:
        output.rows(Dropped._fields, result)
    unjudged = f" {result.rejected:,} bad records were kept as they are." if result.rejected else ""
    say(
        f"{result.read:,} rows read, {result.kept:,} kept; {result.duplicates:,} dropped as duplicates "
        f"and {result.contaminated:,} as contaminated.{unjudged}"
    )


COMMANDS = [clean]
