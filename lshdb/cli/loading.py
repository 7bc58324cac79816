"""Commands that put documents in and take them out."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

import lshdb
from lshdb.cli.options import (
    INPUT,
    OUTPUT,
    Reading,
    command,
    confirm,
    database,
    exactly_one,
    output_options,
    reading_options,
    settings_options,
    stored,
    submissions_option,
    where_option,
    workers_option,
    yes_option,
)
from lshdb.cli.printing import Output, progress, say
from lshdb.errors import NotFoundError
from lshdb.results import AddResult, Document, Duplicate, SyncResult

if TYPE_CHECKING:
    from lshdb import Collection, Source

T = TypeVar("T")
_source_db = click.option(
    "--source-db", metavar="URL", help="Read a query on this PostgreSQL database in place of files."
)
_query = click.option("--query", metavar="SQL", help="The query for --source-db.")


@command()
@click.argument("collection")
@settings_options
def create(collection: str, settings: dict[str, Any]) -> None:
    """Make an empty collection."""
    made = database().create(collection, **settings).settings
    recall = made.banding.probability(made.threshold)
    say(
        f'Created "{collection}": {made.bands} bands of {made.rows} rows '
        f"find {recall:.1%} of the pairs at {made.threshold}."
    )


@command()
@click.argument("collection")
@click.argument("sources", nargs=-1, type=INPUT)
@click.option("--skip-duplicates", is_flag=True, help="Add only what matches nothing kept, and list the rest.")
@where_option
@click.option("--kept", type=OUTPUT, metavar="FILE", help="With --skip-duplicates: write the surviving records.")
@submissions_option
@workers_option
@_source_db
@_query
@reading_options
@settings_options
@output_options
def add(
    collection: str,
    sources: tuple[str, ...],
    skip_duplicates: bool,
    where: tuple[str, ...],
    kept: str | None,
    submissions: bool,
    workers: int | None,
    source_db: str | None,
    query: str | None,
    reading: Reading,
    settings: dict[str, Any],
    output: Output,
) -> None:
    """Insert or replace documents.

    A source is a file, a folder, a zip, or - for standard input. The collection is made on first use.
    """
    if kept and not skip_duplicates:
        raise click.UsageError("--kept goes with --skip-duplicates.")
    source = reading.source(sources, source_db, query)
    source = source.as_submissions() if submissions else source
    listed: list[Sequence[Duplicate]] = []

    def write(target: Collection) -> AddResult:
        with progress("Adding") as advance:
            return target.add(
                source,
                skip_duplicates=skip_duplicates,
                where=where,
                kept=kept,
                skip_bad=reading.skip_bad,
                workers=workers,
                progress=advance,
                on_duplicates=listed.append,
            )

    result = _load(collection, source, write, settings)
    _mention_repeats(result, reading)
    if skip_duplicates:
        (duplicates,) = listed
        say(f"{_counts(result, AddResult._fields[:4])}, {len(duplicates):,} skipped as duplicates.")
        output.rows(Duplicate._fields, duplicates)
    else:
        output.record(result, AddResult._fields[:4])


@command()
@click.argument("collection")
@click.argument("sources", nargs=-1, type=INPUT)
@click.option("--dry-run", is_flag=True, help="Count the changes and make none.")
@click.option("--force", is_flag=True, help="Allow removing over half of the collection.")
@submissions_option
@workers_option
@_source_db
@_query
@reading_options
@settings_options
@output_options
def sync(
    collection: str,
    sources: tuple[str, ...],
    dry_run: bool,
    force: bool,
    submissions: bool,
    workers: int | None,
    source_db: str | None,
    query: str | None,
    reading: Reading,
    settings: dict[str, Any],
    output: Output,
) -> None:
    """Make a collection mirror its sources: add, replace and remove."""
    source = reading.source(sources, source_db, query)
    source = source.as_submissions() if submissions else source

    def write(target: Collection) -> SyncResult:
        with progress("Syncing") as advance:
            return target.sync(
                source, dry_run=dry_run, force=force, skip_bad=reading.skip_bad, workers=workers, progress=advance
            )

    if dry_run:
        stored(collection)  # A dry run makes no collection.
        result = write(database().create(collection, exist_ok=True, **settings))
    else:
        result = _load(collection, source, write, settings)
    _mention_repeats(result, reading)
    if result.rejected:
        say(f"{result.rejected:,} rejected; their documents were not removed.")
    if result.spared:
        say(f"A rejected record had no readable id, so {result.spared:,} documents that may be missing were kept.")
    output.record(result, SyncResult._fields[:4])


@command()
@click.argument("collection")
@click.option(
    "--table",
    metavar="NAME",
    help="As SQL would name it. Leave it out to go on with the one followed before.",
)
@click.option("--id-field", metavar="COLUMN", default="id", show_default=True)
@click.option(
    "--text-field",
    metavar="COLUMN",
    multiple=True,
    default=["text"],
    show_default=True,
    help="A column, a dotted path into one of JSON, or * for all; repeat to join several.",
)
@click.option("--metadata-field", metavar="COLUMN", multiple=True, help="Copy this column too; repeatable.")
@where_option
@click.option("--once", is_flag=True, help="Catch up and exit.")
@click.option("--resync", is_flag=True, help="Read the whole table again.")
@settings_options
@output_options
def follow(
    collection: str,
    table: str | None,
    id_field: str,
    text_field: tuple[str, ...],
    metadata_field: tuple[str, ...],
    where: tuple[str, ...],
    once: bool,
    resync: bool,
    settings: dict[str, Any],
    output: Output,
) -> None:
    """Keep a collection in step with a table of the same database.

    The text is not copied unless you give --store-text.
    """
    stop, store_text = threading.Event(), bool(settings["store_text"])
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    if table is None:
        stored(collection)  # nothing to make a collection from
    if (settings["passages"] or settings["min_words"]) and table and not store_text:
        raise click.UsageError("Passages are verified in the stored text. Give --store-text too.")

    def write(target: Collection) -> SyncResult:
        return target.follow(
            table,
            id_field=id_field,
            text_field=text_field,
            metadata_fields=metadata_field,
            where=where,
            store_text=store_text,
            resync=resync,
            once=once,
            stop=stop,
            on_change=None if once else lambda change: say(_counts(change, SyncResult._fields[:4])),
        )

    output.record(_load(collection, None, write, settings), SyncResult._fields[:4])


@command()
@click.argument("collection")
def unfollow(collection: str) -> None:
    """Detach a collection from its table. The documents stay."""
    stored(collection).unfollow()
    say(f'"{collection}" no longer follows a table.')


@command()
@click.argument("collection")
@click.argument("ids", nargs=-1, required=True)
@output_options
def get(collection: str, ids: tuple[str, ...], output: Output) -> None:
    """Print documents by id."""
    found = stored(collection).get(ids)
    output.rows(Document._fields, found)
    if missing := set(ids) - {document.id for document in found}:
        raise NotFoundError(
            f'The collection "{collection}" has no document {", ".join(map(_quoted, sorted(missing)))}. '
            "Case matters, and a file's id is its absolute path."
        )


@command()
@click.argument("collection")
@click.argument("id")
@click.option(
    "--set", "changes", metavar="KEY=VALUE", multiple=True, required=True, help="KEY may be dotted; repeatable."
)
@output_options
def update(collection: str, id: str, changes: tuple[str, ...], output: Output) -> None:
    """Change a document's metadata, and leave its text as it is.

    A value is stored as text, as a CSV's is. An empty one removes the key.
    """
    metadata: dict[str, Any] = {}
    for change in changes:
        key, equals, value = change.partition("=")
        if not (equals and key.strip()):
            raise click.BadParameter(f"write it as KEY=VALUE, not {change!r}.", param_hint="--set")
        metadata[key.strip()] = value or None
    output.rows(["updated"], [[int(stored(collection).update(id, metadata))]])


@command()
@click.argument("collection")
@click.argument("ids", nargs=-1)
@where_option
@click.option(
    "--from", "listing", type=INPUT, metavar="FILE", help="A file of ids: one a line, or a table with an id column."
)
@click.option("--encoding", metavar="NAME", help="Of that file.  [default: utf-8]")
@yes_option
@output_options
def remove(
    collection: str,
    ids: tuple[str, ...],
    where: tuple[str, ...],
    listing: str | None,
    encoding: str | None,
    yes: bool,
    output: Output,
) -> None:
    """Remove documents by id or by metadata."""
    exactly_one(**{"IDS": ids, "--where": where, "--from": listing})
    target = stored(collection)
    if where:
        if not yes:
            confirm(f'Remove {target.count(where=where):,} documents from "{collection}"?', yes)
        removed = target.remove(where=where)
    else:
        wanted = set(ids or lshdb.read_ids(str(listing), encoding=encoding))
        if (removed := target.remove(wanted)) < len(wanted):
            say(f"{len(wanted) - removed:,} ids were not found. Case matters, and a file's id is its absolute path.")
    output.rows(["removed"], [[removed]])


@command()
@click.argument("collection")
@where_option
@output_options
def export(collection: str, where: tuple[str, ...], output: Output) -> None:
    """Write out every document, oldest first.

    If the text is stored, it loads back with nothing lost.
    """
    from lshdb.output.recreating import create_command, is_default
    from lshdb.output.rows import exported

    target = stored(collection)
    if not (has_text := target.settings.store_text):
        say(f'"{collection}" does not store its text, so this export cannot be loaded back. Back it up with pg_dump.')
    elif not is_default(target.settings):
        say("The export has no settings. Before you add it elsewhere, make its collection:")
        say(f"  {create_command(collection, target.settings)}", one_line=True)
        if target.settings.template:
            say("Each TEMPLATE is a file with one of the texts in the column template of lshdb.collections.")
    output.rows(*exported(target.documents(where=where), has_text, output.chosen_format))


def _load(name: str, source: Source | None, write: Callable[[Collection], T], settings: dict[str, Any]) -> T:
    db = database()
    if source and os.path.isfile(name) and os.path.splitext(name)[1] and name not in db:
        raise click.UsageError(f"{name} is a file. The collection's name comes first, and then the sources.")
    # A table of one item a row says by itself what kind of collection it needs.
    if source and source.fields.item and not (name in db and db[name].settings.unit == "item"):
        settings["unit"] = settings["unit"] or "item"
        settings["weighted"] = settings["weighted"] or bool(source.fields.weight)
    return db.load(name, source, write, **settings)


def _mention_repeats(result: AddResult | SyncResult, reading: Reading) -> None:
    if result.repeated:
        outcome = "the last one won" if reading.fields["ids"] == "last" else "nothing differed"
        say(f"{result.repeated:,} record{'s' * (result.repeated > 1)} repeated an earlier id; {outcome}.")


def _counts(result: Any, names: tuple[str, ...]) -> str:
    return ", ".join(f"{getattr(result, name):,} {name}" for name in names)


def _quoted(key: str) -> str:
    return f'"{key}"'


COMMANDS = [create, add, sync, follow, unfollow, get, update, remove, export]
