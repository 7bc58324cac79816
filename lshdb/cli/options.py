"""Options that several commands share. Each group reaches the command as one object."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import lshdb
from lshdb.cli.help import Command
from lshdb.cli.printing import Output, say, show_log
from lshdb.formats import ID_RULES, INPUT_FORMATS, OUTPUT_FORMATS

if TYPE_CHECKING:
    from lshdb import BadRecordError, Source

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
SIMILARITY = click.FloatRange(0, 1, min_open=True)
_DATABASE = "lshdb.database"


def _remember_database(context: click.Context, _: click.Parameter, value: str | None) -> None:
    if value is not None:
        context.meta[_DATABASE] = value


database_option = click.option(
    "--db",
    metavar="URL|FOLDER",
    expose_value=False,
    callback=_remember_database,
    help="A PostgreSQL URL, or a folder for a private server.  [default: $LSHDB_DB, else a folder of your own]",
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")


def keep_option(rules: str = "oldest, newest, longest, min:KEY or max:KEY") -> Decorator:
    return click.option(
        "--keep",
        metavar="RULE",
        multiple=True,
        default=["oldest"],
        help=f"{rules}. Repeat it to break ties.  [default: oldest]",
    )


submissions_option = click.option(
    "--submissions", is_flag=True, help="Each entry at the top of a folder or zip is one student's submission."
)
workers_option = click.option(
    "--workers", type=click.IntRange(1), metavar="N", help="Processes to use.  [default: every core, for a large input]"
)


def target() -> str | None:
    return click.get_current_context().meta.get(_DATABASE)


def database(holding: str | None = None) -> lshdb.Database:
    """For a command on a collection that must exist, none is made: a mistyped folder leaves no server behind."""
    if holding is not None and not isinstance(place := lshdb.locate(target()), str) and not place.exists:
        raise lshdb.NotFoundError(
            f'There is no collection "{holding}", because {place.folder} holds no database. '
            "Check --db and LSHDB_DB, or make one with lshdb add."
        )
    return click.get_current_context().with_resource(lshdb.connect(target()))


def stored(collection: str) -> lshdb.Collection:
    return database(holding=collection)[collection]


class FileName(click.Path):
    """Marks a parameter as a file that the command reads, or writes, so that ``command`` can keep the two apart."""


INPUT, OUTPUT = FileName(readable=False), FileName(readable=False)


def command(name: str | None = None) -> Callable[[Callable[..., Any]], click.Command]:
    def decorate(function: Callable[..., Any]) -> click.Command:
        @functools.wraps(function)
        def checked(**values: Any) -> Any:
            show_log()
            _check_outputs(click.get_current_context())
            return function(**values)

        return click.command(name, cls=Command)(database_option(checked))

    return decorate


def _check_outputs(context: click.Context) -> None:
    """Before any work: each output can be written, and is neither an input, a file of one, nor another output."""

    def named(kind: FileName) -> list[str]:
        values = [context.params[str(parameter.name)] for parameter in context.command.params if parameter.type is kind]
        names = [name for value in values for name in (value if isinstance(value, tuple | list) else [value])]
        return [os.fspath(name) for name in names if name]

    def lies_in_a_new_folder(name: str) -> bool:
        """The command will make that folder, and check the file then."""
        folder = context.params.get("output_dir")
        return bool(folder and not os.path.exists(folder) and Path(name).resolve().parent == Path(folder).resolve())

    if outputs := [name for name in named(OUTPUT) if name != "-" and not lies_in_a_new_folder(name)]:
        from lshdb import storage
        from lshdb.output.atomic import check_output

        present = [name for name in named(INPUT) if storage.facts(storage.as_path(name))]
        inputs = ["-", *lshdb.read(present, glob=context.params.get("glob", ())).files()]
        for at, output in enumerate(outputs):
            check_output(output, inputs + outputs[:at])


def _group(keyword: str, build: Callable[..., Any], **options: Decorator) -> Decorator:
    """Adds the options, and passes ``build`` of their values under one keyword."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(**values: Any) -> Any:
            grouped = build(**{name: values.pop(name) for name in options})
            return function(**values, **{keyword: grouped})

        for option in reversed(options.values()):
            option(wrapper)
        return wrapper

    return decorate


def without(*names: str) -> Callable[[click.Command], click.Command]:
    """Takes some options of a group away from a command that has no use for them. It gets None for each."""

    def decorate(command: click.Command) -> click.Command:
        command.params = [parameter for parameter in command.params if parameter.name not in names]
        assert command.callback
        command.callback = functools.partial(command.callback, **dict.fromkeys(names))
        return command

    return decorate


output_options = _group(
    "output",
    Output.checked,
    format=click.option(
        "--format",
        type=click.Choice(OUTPUT_FORMATS, case_sensitive=False),
        help="Default: by the file's name, a table on a terminal, else CSV.",
    ),
    file=click.option("--output", "-o", "file", type=OUTPUT, metavar="FILE", help="Write to a file."),
)

_COMPARING = {
    "unit": click.option(
        "--unit",
        type=click.Choice(["word", "char", "code", "byte", "item"], case_sensitive=False),
        help="What shingles are made of.  [default: word]",
    ),
    "shingle_size": click.option(
        "--shingle-size", type=int, help="Units in a shingle.  [default: 3 words, 5 characters or tokens, 8 bytes]"
    ),
    "ignore": click.option(
        "--ignore",
        type=click.Choice(["symbols", "accents", "numbers", "links", "markup", "nothing"], case_sensitive=False),
        multiple=True,
        callback=lambda _, __, given: [name for name in given if name != "nothing"] if given else None,
        help="Leave these out of the comparison; repeatable.",
    ),
    "template": click.option(
        "--template",
        type=INPUT,
        metavar="FILE|FOLDER",
        multiple=True,
        callback=lambda _, __, given: list(map(Path, given)) or None,
        help="Text that counts for nothing wherever it occurs; repeatable.",
    ),
    "language": click.option("--language", metavar="NAME", help="Of source code.  [default: by each file's extension]"),
    "names": click.option(
        "--names/--no-names",
        default=None,
        help="Whether the choice of names counts in code.  [default: in find and clean]",
    ),
    "role": click.option(
        "--role",
        metavar="ROLE",
        multiple=True,
        callback=lambda _, __, given: list(given) or None,
        help="The turns of a chat that count; repeatable.  [default: all but the system's]",
    ),
    "word_rules": click.option(
        "--word-rules", type=int, metavar="N", help="1 for those of lshdb 0.1, and 2 for those of 0.2.  [default: 3]"
    ),
    "weighted": click.option(
        "--weighted", is_flag=True, default=None, help="Compare items by their weights, or by how often each comes."
    ),
}
comparing_options = _group("comparing", dict, **_COMPARING)
template_option = _COMPARING["template"]
_BANDING = {
    "bands": click.option("--bands", type=int, help="With --rows, in place of those chosen from the threshold."),
    "rows": click.option("--rows", type=int, help="Signature values in a band."),
}
banding_options = _group("banding", dict, **_BANDING)


def _settings(scope: tuple[str, ...], no_scope: bool, **others: Any) -> dict[str, Any]:
    if scope and no_scope:
        raise click.UsageError("Give --scope or --no-scope, not both.")
    return others | {"scope": scope if scope or no_scope else None}


settings_options = _group(
    "settings",
    _settings,
    threshold=click.option("--threshold", type=SIMILARITY, help="The lowest similarity to find.  [default: 0.8]"),
    **_COMPARING,
    scope=click.option(
        "--scope", metavar="KEY", multiple=True, help="Match only documents whose metadata agrees on this; repeatable."
    ),
    no_scope=click.option("--no-scope", is_flag=True, help="Let all documents match each other."),
    **_BANDING,
    passages=click.option(
        "--passages/--no-passages", default=None, help="Also index runs of words, for lshdb passages."
    ),
    containment=click.option(
        "--containment/--no-containment",
        default=None,
        help="Also index every shingle, for quick searches by containment, by --top or below the threshold.",
    ),
    min_words=click.option(
        "--min-words", type=int, help="The shortest passage.  [default: 8 words, 20 tokens of code]"
    ),
    store_text=click.option(
        "--store-text/--no-text", "store_text", default=None, help="Keep the text, or only its hashes."
    ),
)


class Reading(NamedTuple):
    """How to read sources."""

    fields: dict[str, Any]
    files: dict[str, Any]
    skip_bad: bool | Callable[[BadRecordError], None]

    def source(self, paths: tuple[str, ...], url: str | None = None, query: str | None = None) -> Source:
        if bool(url) != bool(query) or bool(paths) == bool(url):
            raise click.UsageError("Give files, folders or -; or else --source-db with --query.")
        return (
            lshdb.read_query(url, query, **self.fields)
            if url and query
            else lshdb.read(paths, **self.fields, **self.files)
        )

    def document(self, path: str, unit: Any) -> Any:
        return lshdb.read_document(path, unit=unit, encoding=self.files["encoding"])


def _reading(
    id_field: str | None,
    text_field: tuple[str, ...],
    item_field: str | None,
    weight_field: str | None,
    ids: str | None,
    skip_bad: bool,
    **files: Any,
) -> Reading:
    fields = {
        "id_field": id_field,
        "text_field": text_field,
        "item_field": item_field,
        "weight_field": weight_field,
        "ids": ids,
    }
    return Reading(fields, files, (lambda error: say(f"Rejected {error}", one_line=True)) if skip_bad else False)


reading_options = _group(
    "reading",
    _reading,
    id_field=click.option("--id-field", metavar="NAME", help="The field with the id.  [default: id]"),
    text_field=click.option(
        "--text-field",
        metavar="NAME",
        multiple=True,
        help="The field with the text, as a name, a dotted path or * for all; repeat to join several.  [default: text]",
    ),
    item_field=click.option(
        "--item-field", metavar="NAME", help="For a table of one item a row: the field with the item."
    ),
    weight_field=click.option("--weight-field", metavar="NAME", help="With --item-field: the field with its weight."),
    ids=click.option(
        "--ids",
        type=click.Choice(ID_RULES, case_sensitive=False),
        help="For ids that repeat: let the last record win, put the file's path before each, or make them up.",
    ),
    input_format=click.option(
        "--input-format",
        type=click.Choice(INPUT_FORMATS, case_sensitive=False),
        metavar="FORMAT",
        help=f"{', '.join(INPUT_FORMATS)}.  [default: by the file's name]",
    ),
    encoding=click.option("--encoding", metavar="NAME", help="Of text files.  [default: utf-8]"),
    glob=click.option(
        "--glob", metavar="PATTERN", multiple=True, help="In folders, only the files that match; repeatable."
    ),
    sheet=click.option("--sheet", metavar="NAME", help="Of a workbook."),
    skip_bad=click.option("--skip-bad", is_flag=True, help="List bad records and go on."),
)


where_option = click.option(
    "--where",
    metavar="CONDITION",
    multiple=True,
    help="Only documents that pass, as in source=wire, 'year>=2020', 'lang in en,de', '@added>now-30d'; repeatable.",
)


def mention_if_file(text: str | None) -> None:
    if text and os.path.exists(text):
        say(f'Looking for the words "{text}". For what that file or folder holds, use --file or --from.')


def exactly_one(**given: Any) -> None:
    """Keywords are as the user writes them."""
    if sum(value not in (None, (), {}) for value in given.values()) != 1:
        raise click.UsageError(f"Give exactly one of {', '.join(given)}.")


def confirm(question: str, yes: bool) -> None:
    if not yes:
        from lshdb.output.terminal import harmless

        click.confirm(harmless(question), abort=True, err=True)
