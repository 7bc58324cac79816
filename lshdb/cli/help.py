"""How ``--help`` is laid out: the commands by job, a command's options by topic, and an example for each command."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable

import click

# The everyday ones come first.
_JOBS = {
    "Files, with no database": ["find", "clean", "compare"],
    "Keep a collection": ["add", "sync", "follow", "remove", "list"],
    "Look for duplicates in it": ["search", "pairs", "clusters", "dedup", "passages", "report", "review"],
    "Read and change its documents": ["get", "update", "export", "signatures", "sql"],
    "Look after it": ["stats", "tune", "create", "rebuild", "check", "unfollow", "drop"],
    "Look after the database": ["server", "migrate", "grant", "vacuum", "distribute"],
}
# A command's own options come before these.
_TOPICS = {
    "What is compared": "unit shingle_size ignore template language names role weighted word_rules scope no_scope",
    "The index": "bands rows passages containment min_words store_text",
    "Reading the sources": "glob skip_bad id_field text_field item_field weight_field ids input_format encoding sheet "
    "source_db query",
    "Workers": "workers scheduler work_dir",
    "Output": "file format",
    "Other options": "db help",
}
_FEWEST_IN_A_TOPIC = 2
_EXAMPLES = {
    "find": ["find reports/", "find reports/ --threshold 0.5 -o report.html"],
    "clean": ["clean data/ --output-dir cleaned/", "clean data/ --output-dir cleaned/ --against test.jsonl"],
    "compare": ["compare draft.docx final.pdf", 'compare --text "the cat sat down" "the cat sat up" --explain'],
    "add": ["add news articles.jsonl", "add class class.zip --submissions --passages"],
    "sync": ["sync reports reports/ --dry-run"],
    "follow": ["follow news --table articles --text-field body"],
    "remove": ["remove news a-17 a-18", "remove news --where 'published<now-30d'"],
    "list": ["list"],
    "search": ['search news "the text of an article"', "search news --file article.txt --top 5"],
    "pairs": ["pairs news", "pairs news --with-text --unreviewed -o review.xlsx"],
    "clusters": ["clusters news -o clusters.csv"],
    "dedup": ["dedup news --keep longest", "dedup news --delete -o removed.csv"],
    "passages": ["passages library --file essay.docx", "passages class --from class.zip --submissions -o class.html"],
    "report": ["report news -o report.html"],
    "review": ["review news review.xlsx"],
    "get": ["get news a-17"],
    "update": ["update news a-17 --set status=withdrawn"],
    "export": ["export news -o news.jsonl.gz"],
    "signatures": ["signatures news --features -o features.parquet"],
    "sql": ['sql "SELECT count(*) FROM lshdb.documents"'],
    "stats": ["stats news"],
    "tune": ["tune news", "tune --bands 20 --rows 5"],
    "create": ["create titles --unit char --threshold 0.7"],
    "rebuild": ["rebuild news --threshold 0.6"],
    "check": ["check news --repair"],
    "unfollow": ["unfollow news"],
    "drop": ["drop news"],
    "server": ["server stop"],
    "migrate": ["migrate --check"],
    "grant": ["grant analyst"],
    "vacuum": ["vacuum"],
    "distribute": ["distribute --shards 32"],
}
_OTHER_WORDS_FOR_FIND = {"duplicates", "duplicate", "dupes", "dups", "scan", "similar"}


class Command(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_examples(formatter, _EXAMPLES[str(self.name)])
        options = [parameter for parameter in self.get_params(ctx) if isinstance(parameter, click.Option)]
        records = {"help" if "--help" in one.opts else one.name: one.get_help_record(ctx) for one in options}
        own = {name: record for name, record in records.items() if record}
        topics = {}
        for title, names in _TOPICS.items():
            present = [name for name in names.split() if name in own]
            if len(present) >= _FEWEST_IN_A_TOPIC:
                topics[title] = [own.pop(name) for name in present]
        for title, rows in {"Options": list(own.values()), **topics}.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


class Commands(click.Group):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_examples(formatter, ["find reports/", "add news articles.jsonl", 'search news "the text of an article"'])
        widest = max(map(len, self.commands))
        for job, names in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(name.ljust(widest), self.commands[name].get_short_help_str(100)) for name in names]
                )
        click.Command.format_options(self, ctx, formatter)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Someone who knows no command yet types a folder's name, or what they are looking for."""
        word = args[0]
        if word not in self.commands and not ctx.resilient_parsing:
            if word.lower() in _OTHER_WORDS_FOR_FIND:
                raise _pointer_to_find(word, args[1:] or ["FOLDER"], ctx)
            if os.path.exists(word) or "/" in word:
                raise _pointer_to_find(word, args, ctx)
        return super().resolve_command(ctx, args)


def _pointer_to_find(word: str, arguments: list[str], context: click.Context) -> click.UsageError:
    command = shlex.join(["lshdb", "find", *arguments])
    return click.UsageError(f'There is no command "{word}". To find near-duplicates in files: {command}', context)


def _write_examples(formatter: click.HelpFormatter, examples: Iterable[str]) -> None:
    with formatter.section("Examples"):
        for example in examples:
            formatter.write(f"  lshdb {example}\n")
