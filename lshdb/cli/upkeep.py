"""Commands that show, tune and mend an index."""

from __future__ import annotations

from typing import Any

import click

import lshdb
from lshdb.cli.options import (
    INPUT,
    SIMILARITY,
    banding_options,
    command,
    confirm,
    database,
    output_options,
    settings_options,
    stored,
    yes_option,
)
from lshdb.cli.printing import Output, mention_old_rules, progress, say, show
from lshdb.output.charts import s_curve_chart, size_text
from lshdb.results import AWAITING_SOURCE, CollectionInfo, CurvePoint, Problem, Stats, Trial

_RANKED_COLUMNS = ("unit", "shingle_size", "threshold", "candidates_per_pair", "precision", "truth_recall", "f1")
_TRIALS_SHOWN = 10


@command("list")
@output_options
def list_collections(output: Output) -> None:
    """List the collections."""
    columns = CollectionInfo._fields[:-2] if output.for_people else CollectionInfo._fields
    output.rows(columns, [info[: len(columns)] for info in database().list()])


@command()
@click.argument("collection")
@output_options
def stats(collection: str, output: Output) -> None:
    """Show a collection's counts, sizes and settings."""
    found = stored(collection).stats()
    if output.for_people:
        output.rows(["measure", "value"], _described(found))
    else:
        output.record(found)
    if found.advice:
        say(found.advice)
    mention_old_rules(collection, found.word_rules, found.unit, found.store_text)


def _described(found: Stats) -> list[tuple[str, str]]:
    items = "weighted items" if found.weighted else "items"
    shingles = items if found.unit == "item" else f"{found.shingle_size} {found.unit.replace('code', 'code token')}s"
    ignored = [
        *found.ignore,
        *["a template" if found.templates == 1 else f"{found.templates} templates"] * bool(found.templates),
    ]
    about = "about " * found.duplicates_estimated
    rows = [(name.replace("_", " "), f"{getattr(found, name):,}") for name in Stats._fields[1:7]]
    return [
        *rows,
        (
            "duplicate rate",
            f"{found.duplicate_rate:.1%} (dedup would drop {about}{found.duplicates:,})",
        ),
        ("shingles", shingles),
        *([("language", found.language or "by each file's extension")] if found.unit == "code" else []),
        *([("names", "count" if found.names else "do not count")] if found.unit == "code" else []),
        *([("turns of a chat", ", ".join(found.role))] if found.role else []),
        *([("word rules", f"version {found.word_rules}")] if found.unit not in ("item", "byte") else []),
        *([("ignored", ", ".join(ignored))] if ignored else []),
        *([("scope", ", ".join(found.scope))] if found.scope else []),
        ("threshold", str(found.threshold)),
        ("bands", f"{found.bands} of {found.rows} rows: {found.recall:.2%} recall at the threshold"),
        ("passages", f"{found.min_words} words or more" if found.min_words else "not indexed"),
        ("every shingle", "indexed" if found.containment else "not indexed"),
        ("text", "stored" if found.store_text else "not stored"),
        ("hottest buckets", ", ".join(f"{size:,}" for size in found.hottest_buckets)),
        *([("following", f"{found.following}, {found.backlog:,} changes waiting")] if found.following else []),
        ("bytes per document", f"{found.bytes_per_document:,} (over all collections, like the sizes below)"),
        *((f"table {name}", size_text(size)) for name, size in found.table_bytes.items()),
        *(
            (f"node {name}", f"{size_text(size)}, {size / sum(found.node_bytes.values()):.0%}")
            for name, size in found.node_bytes.items()
        ),
    ]


@command()
@click.argument("collection", required=False)
@click.option("--threshold", type=SIMILARITY, help="Try this one too; with no collection, draw its curve.")
@click.option(
    "--truth",
    type=INPUT,
    metavar="FILE",
    help="Known pairs, two ids a line: also tries other shingles, and ranks all by F1.",
)
@click.option("--against", metavar="OTHER", help="For pairs between this collection and another.")
@click.option("--sample", type=int, default=20_000, show_default=True, help="Distinct sets to measure on.")
@banding_options
@output_options
def tune(
    collection: str | None,
    threshold: float | None,
    truth: str | None,
    against: str | None,
    sample: int,
    banding: dict[str, Any],
    output: Output,
) -> None:
    """Show the trade between missed pairs and wasted comparisons."""
    has_banding = any(value is not None for value in banding.values())
    if collection is None:
        if not (threshold or has_banding) or truth or against:
            raise click.UsageError("Give a collection; or to draw a curve, --threshold or --bands with --rows.")
        curve = lshdb.s_curve(threshold, **banding)
        (show if output.for_people else say)(s_curve_chart(curve, threshold))
        if not output.for_people:
            output.rows(CurvePoint._fields, curve)
        return
    target, tell = stored(collection), show if output.for_people else say
    known = lshdb.read_pairs(truth) if truth else None
    tuning = target.tune(threshold=threshold, truth=known, against=against, sample=sample, **banding)
    if not truth:
        settings = target.settings
        drawn = banding if threshold or has_banding else {"bands": settings.bands, "rows": settings.rows}
        curve = lshdb.s_curve(threshold, **drawn)
        tell(s_curve_chart(curve, threshold or settings.threshold) + "\n")
    tell(f"Measured against brute force: {tuning.queries:,} queries among {tuning.sampled:,} sets.\n")
    columns, trials = Trial._fields if truth else Trial._fields[:7], tuning.trials
    if truth and output.for_people:
        columns, trials = _RANKED_COLUMNS, _best_and_present(trials, target.settings)
    output.rows(
        [name.replace("_", "\n", 1) for name in columns] if output.for_people else columns,
        [[getattr(trial, name) for name in columns] for trial in trials],
    )
    if tuning.command:
        tell("\n".join(["", *tuning.advice, f"To change the settings: {tuning.command}"]))
    else:
        tell("\n".join(["", *tuning.advice, *["No settings that were tried beat the present ones."] * bool(truth)]))


def _best_and_present(trials: list[Trial], settings: lshdb.Settings) -> list[Trial]:
    return [
        trial
        for at, trial in enumerate(trials)
        if at < _TRIALS_SHOWN or (trial.threshold, trial.unit, trial.shingle_size) == settings[:3]
    ]


@command()
@click.argument("collections", metavar="COLLECTION...", nargs=-1, required=True)
@settings_options
@yes_option
def rebuild(collections: tuple[str, ...], settings: dict[str, Any], yes: bool) -> None:
    """Index again with other settings.

    Searches and writes go on meanwhile.
    """
    db = database(holding=collections[0])
    for target in [db[name] for name in collections]:
        name = target.name
        if settings["store_text"] is False and target.settings.store_text and (count := len(target)):
            confirm(f'Erase the stored text of the {count:,} documents of "{name}"? It cannot be brought back.', yes)
        with progress("Rebuilding") as advance:
            made = target.rebuild(progress=advance, **settings)
        say(f'Rebuilt "{name}": threshold {made.threshold}, unit {made.unit}, {made.bands} bands of {made.rows} rows.')


@command()
@click.argument("collection", required=False)
@click.option("--repair", is_flag=True, help="Index the documents afresh if anything is wrong.")
@output_options
def check(collection: str | None, repair: bool, output: Output) -> None:
    """Look for damage in the index; exit 1 if any is left."""
    with progress("Checking") as advance:
        problems = database(holding=collection).check(collection, repair=repair, progress=advance)
    if problems or not output.for_people:
        output.rows(Problem._fields, problems)
    if all(problem.repaired for problem in problems):
        say("Repaired." if problems else "No damage found.")
    elif repair or all(problem.problem == AWAITING_SOURCE for problem in problems):
        named = [f'"{key}"' for problem in problems if not problem.repaired for key in problem.ids]
        listed = (", ".join(named[:10]) or "some documents") + " and others" * (len(named) > 10)
        raise lshdb.LshdbError(f"Only their source can restore {listed}. Add or sync them again.")
    else:
        raise lshdb.LshdbError("The index is damaged. Mend it with lshdb check --repair.")


@command()
@click.option("--full", is_flag=True, help="Rewrite every table. Searches and writes wait meanwhile.")
def vacuum(full: bool) -> None:
    """Give back unused space and refresh statistics."""
    database().vacuum(full=full)
    say("Vacuumed.")


@command()
@click.argument("collection")
@yes_option
def drop(collection: str, yes: bool) -> None:
    """Delete a collection and its documents."""
    db = database(holding=collection)
    confirm(f'Delete "{collection}" and its {len(db[collection]):,} documents?', yes)
    db.drop(collection)
    say(f'Dropped "{collection}".')


COMMANDS = [list_collections, stats, tune, rebuild, check, vacuum, drop]
