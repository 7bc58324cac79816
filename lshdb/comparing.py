"""What needs no database: two documents compared, a signature, and the S-curve."""

import os
from collections.abc import Iterable
from typing import Any, Literal, TypedDict, Unpack, cast, overload

from lshdb import limits
from lshdb.errors import UsageError
from lshdb.records import chats
from lshdb.records.contents import as_code, as_content
from lshdb.records.explaining import explain_sets
from lshdb.records.items import split_items
from lshdb.results import Comparison, CurvePoint, Explanation, Passage
from lshdb.settings import Options, Settings, check_count, resolve, usual_min_words
from lshdb.sketch.comparing import compare_sets
from lshdb.sketch.minhash import as_features, signatures
from lshdb.sketch.passages.runs import USUAL_GAP, Query
from lshdb.sketch.text.code import Code
from lshdb.sources.templates import read_templates
from lshdb.spelling import option

_NUM_PERM = 128


class _ReportOptions(TypedDict, total=False):
    unit: str | None
    shingle_size: int | None
    ignore: str | Iterable[str] | None
    template: Any
    language: str | None
    word_rules: int | None
    weighted: bool | None
    role: str | Iterable[str] | None


class ComparingOptions(_ReportOptions, total=False):
    """The settings of a collection that say what is compared."""

    names: bool | None


class ExplainingOptions(ComparingOptions, total=False):
    threshold: float | None
    bands: int | None
    rows: int | None


@overload
def compare(a: Any, b: Any, *, explain: Literal[False] = False, **options: Unpack[ComparingOptions]) -> Comparison: ...
@overload
def compare(a: Any, b: Any, *, explain: Literal[True], **options: Unpack[ExplainingOptions]) -> Explanation: ...
def compare(a: Any, b: Any, *, explain: bool = False, **options: Any) -> Comparison | Explanation:
    """Two texts, byte strings or sets of items. Unless it is given, their type gives the unit.

    ``explain`` gives every step, for a collection with this ``threshold``, or with these ``bands`` and ``rows``.

    >>> compare("one two three four", "One, two, three, five", explain=True).shared
    ['one two three']
    >>> compare({1, 2, 3, 4}, {1, 2, 7}).similarity
    0.4
    >>> compare("Café Río", "cafe rio", ignore="accents").similarity
    1.0
    >>> compare({"milk": 3, "beer": 1}, {"milk": 1, "beer": 1}).similarity
    0.5
    """
    for name in ("threshold", "bands", "rows"):
        if options.get(name) is not None and not explain:
            raise UsageError(f"{option(name)} goes with {option('explain', True)}.")
    settings, contents = _prepared([a, b], cast("ComparingOptions", options))
    sets = settings.shingle(contents)
    return explain_sets(settings, contents, sets) if explain else compare_sets(sets, _NUM_PERM)


def signature(
    content: Any, *, num_perm: int | None = None, features: bool = False, **options: Unpack[ComparingOptions]
) -> list[int]:
    """What ``Collection.signatures`` would give for a document, or for the file at a ``pathlib.Path``.

    Without ``num_perm`` it is as long as in a collection with the default threshold.

    >>> len(signature("some text")), signature("some text", num_perm=4) == signature("Some text!")[:4]
    (70, True)
    """
    if isinstance(content, os.PathLike):
        from lshdb.sources.files import read_document

        form = resolve({"unit": options.get("unit"), "weighted": options.get("weighted")}).form
        content = read_document(content, unit=form)
    settings, contents = _prepared([content], options)
    length = settings.banding.num_perm if num_perm is None else num_perm
    sets, length = settings.shingle(contents), check_count(option("num_perm"), length, 1, limits.NUM_PERM)
    values = signatures(sets.shingles, length, sets.weights)[0]
    return list((as_features(values) if features else values).tolist())


def _prepared(values: list[Any], options: ComparingOptions) -> tuple[Settings, list[Any]]:
    first, given = values[0], cast("Options", dict(options))
    if given.get("weighted") is None and any(hasattr(value, "items") for value in values):
        given["weighted"] = given.get("unit") in (None, "item")
    if isinstance(first, list | tuple) and any(map(chats.role_of, first)):
        first = ""  # a chat is a text, where any other list is a set of items
    kinds = {Code: "code", str: "word", bytes: "byte"}
    usual = next(
        (unit for kind, unit in kinds.items() if isinstance(first, kind) and not given.get("weighted")), "item"
    )
    unit = given["unit"] = options.get("unit") or usual
    given["template"] = read_templates(options.get("template"), unit)
    if not given.get("language") and any(Code.from_labelled(text, None) is None for text in given["template"] or ()):
        given["language"] = getattr(first, "language", None)
    settings = resolve(given)
    if unit == "item":
        values = [split_items(value, settings.weighted) if isinstance(value, str) else value for value in values]
    contents: list[Any] = [chats.counted(as_content(value, settings.form)[0], settings) for value in values]
    return settings, [as_code(content, settings.language) for content in contents] if unit == "code" else contents


def shared_passages(
    a: str, b: str, *, min_words: int | None = None, max_gap: int | None = None, **options: Unpack[ComparingOptions]
) -> list[Passage]:
    """The passages that ``a``, the query, shares with ``b``, the source.

    >>> [p.text for p in shared_passages("So: to be, or not to be?", "TO BE OR NOT TO BE", min_words=4)]
    ['to be, or not to be']
    """
    query, source, _ = _as_query(a, b, min_words, max_gap, options)
    return [
        row
        for found in query.evidence_in(source)
        for row in Passage.of("b", query.text, found.containment, found.passages)
    ]


def compare_report(
    a: str,
    b: str,
    file: str | os.PathLike[str],
    *,
    names: tuple[str, str] = ("A", "B"),
    code_names: bool | None = None,
    min_words: int | None = None,
    max_gap: int | None = None,
    **others: Unpack[_ReportOptions],
) -> None:
    """Write a page of two texts side by side, with their shared passages marked, and how much of each those are.

    ``names`` are the headings of the two texts. The setting that is called ``names`` elsewhere is ``code_names`` here.
    """
    from lshdb.output.pages.essays import both_sides
    from lshdb.output.pages.evidence import write_comparison

    if isinstance(names, bool):
        raise UsageError("Here names are the headings of the two texts. For names in code, give code_names.")
    options: ComparingOptions = {**others, "names": code_names}
    first, _, shortest = _as_query(a, b, min_words, max_gap, options, or_whole=True)
    second, _, _ = _as_query(b, a, min_words, max_gap, options, or_whole=True)
    write_comparison(file, names, both_sides(first, second), compare(a, b, **options).similarity, shortest)


def _as_query(
    a: str, b: str, min_words: int | None, max_gap: int | None, options: ComparingOptions, or_whole: bool = False
) -> tuple[Query, Any, int]:
    settings, (a, b) = _prepared([a, b], options)
    min_words = check_count(
        option("min_words"), usual_min_words(settings.unit) if min_words is None else min_words, 1, 100
    )
    max_gap = check_count(option("max_gap"), USUAL_GAP if max_gap is None else max_gap, 0, limits.GAP_WORDS)
    return Query(a, min_words, settings.rules, max_gap, or_whole), b, min_words


def s_curve(threshold: float | None = None, *, bands: int | None = None, rows: int | None = None) -> list[CurvePoint]:
    """The chance that a pair becomes a candidate, at similarities 0, 0.05 … 1."""
    banding = resolve({"threshold": threshold, "bands": bands, "rows": rows}).banding
    return [CurvePoint(step / 20, banding.probability(step / 20), *banding) for step in range(21)]
