"""JSON and JSON Lines. A record is edited as the text that it is, so its numbers, escapes and spacing stay."""

import json
import re
from collections.abc import Iterator
from json.encoder import encode_basestring_ascii
from typing import Any

from lshdb.jobs.cleaning import paragraphs
from lshdb.jobs.cleaning.stages.rewriting.edits import Edit
from lshdb.results import Annotation
from lshdb.sources.fields import Fields

_ADDED = ", ".join(f'"{name}": %s' for name in Annotation._fields)
_VERDICTS = {None: "null", "duplicate": '"duplicate"', "contaminated": '"contaminated"'}
_BEFORE_A_NAME = re.compile(r"[\s,]*")
_BEFORE_A_VALUE = re.compile(r"\s*:\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_decode = json.JSONDecoder(strict=False).raw_decode


def edited(written: str, edit: Edit, fields: Fields) -> str:
    """``written`` is a JSON object, with any white space around it."""
    if edit.cuts:
        written = _with_cuts(written, edit, fields)
    if edit.note:
        cluster, size, verdict = edit.note
        members, brace, rest = written.rpartition("}")
        inner = members.rstrip()
        added = _ADDED % (encode_basestring_ascii(cluster), size, _VERDICTS[verdict])
        written = f"{inner}{'' if inner[-1] == '{' else ', '}{added}{members[len(inner) :]}{brace}{rest}"
    return written


def edited_array(values: Iterator[tuple[str, str, Any]], edits: Iterator[Edit], fields: Fields) -> Iterator[str]:
    """Each value comes as it was written, with the text before it. The file's closing text comes with no value.

    The text before the first value opens the array, so it goes to the first value that is kept.
    """
    opening = None
    edit = next(edits, None)
    for row, (before, written, _) in enumerate(values):
        if not written:
            yield (opening or "") + before
            continue
        if row == 0:
            opening = before
        if edit and edit.row == row:
            own_edit = edit
            edit = next(edits, None)
            if own_edit.is_dropped:
                continue
            written = edited(written, own_edit, fields) if own_edit.lines else written
        yield (before if opening is None else opening) + written
        opening = None


def _with_cuts(written: str, edit: Edit, fields: Fields) -> str:
    members = _members(written)
    own = [members[name] for name in fields.text_names(tuple(members))]
    texts = paragraphs.cut_fields([value for value, _, _ in own], edit.cuts)
    changed = [(start, end, text) for (value, start, end), text in zip(own, texts, strict=True) if text is not value]
    for start, end, text in sorted(changed, reverse=True):
        # A text that had all its other letters escaped gets them escaped again.
        escapes = written[start:end].isascii() or _SURROGATE.search(text) is not None
        written = written[:start] + json.dumps(text, ensure_ascii=escapes) + written[end:]
    return written


def _members(written: str) -> dict[str, tuple[Any, int, int]]:
    """By name: each value of an object, and where it starts and ends."""
    members: dict[str, tuple[Any, int, int]] = {}
    position = written.index("{") + 1
    while True:
        position = _BEFORE_A_NAME.match(written, position).end()  # type: ignore[union-attr]
        if written[position] == "}":
            return members
        name, position = _decode(written, position)
        start = _BEFORE_A_VALUE.match(written, position).end()  # type: ignore[union-attr]
        value, position = _decode(written, start)
        members[name] = value, start, position
