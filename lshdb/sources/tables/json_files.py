"""JSON Lines, and JSON files that hold an array of records."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.sources.fields import Placed
from lshdb.sources.text import Input, is_decoded, too_long
from lshdb.spelling import option

_TOO_DEEP = f"the record nests deeper than {limits.METADATA_DEPTH} levels. Flatten it"
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_PIECE = 1 << 18
# The standard decoder keeps long integers whole and accepts lone surrogates; the faster ones do not.
_decode = json.JSONDecoder(strict=False).raw_decode


def read_json_lines(source: Input) -> Iterator[Placed]:
    for number, line in enumerate(source.lines(), 1):
        if not (line.isascii() or is_decoded(line)):
            yield number, source.misencoded()
        elif line := line.strip(" \t\n\ufeff"):
            try:
                record, end = _decode(line)
                if end < len(line):
                    raise json.JSONDecodeError("More follows the record", line, end)
            except ValueError as error:
                yield (
                    number,
                    BadRecordError(
                        f"not a JSON object ({_reason(error)}). "
                        f"Mend it, or give {option('input_format')} (json for an array)"
                    ),
                )
            except RecursionError:
                yield number, BadRecordError(_TOO_DEEP)
            else:
                yield number, record if type(record) is dict else _not_a_record(record)


def read_json(source: Input) -> Iterator[Placed]:
    """An array of objects, or objects one after another, decoded one at a time."""
    for number, (_, written, record) in enumerate(json_values(source), 1):
        if written:
            yield number, record if type(record) is dict else _not_a_record(record)


def json_values(source: Input) -> Iterator[tuple[str, str, Any]]:
    """For each: what stands before it, the value as it is written, and decoded. Last comes what stands after them."""
    held, at, number, in_array, before = "", 0, 1, False, ""
    decoder = codecs.getincrementaldecoder(source.encoding)("surrogateescape")
    while True:
        start = _BETWEEN.match(held, at).end()  # type: ignore[union-attr]
        before, at = before[:_PIECE] + held[at:start], start
        if held[at : at + 1] == ("]" if in_array else "["):
            before, at, in_array = before + held[at], at + 1, not in_array
            continue
        try:
            record, at = _decode(held, at)
        except RecursionError:
            raise source.origin.error(number, _TOO_DEEP) from None
        except ValueError as error:
            # Each try starts the record again, so a long one needs growing reads.
            room = min(max(_PIECE, len(held) - at), limits.RECORD_CHARACTERS - len(held) + at)
            if room <= 0:
                raise source.origin.error(number, too_long()) from None
            if more := _more(source, decoder, room) if _may_be_cut_off(error) else "":
                if not is_decoded(more) or "\0" in more:
                    raise source.origin.error(number, source.misencoded()) from None
                held, at = held[at:] + more, 0
            elif at == len(held) and not in_array:
                yield before, "", None
                return
            else:
                raise source.origin.error(
                    number, f"not valid JSON ({_reason(error)}). Mend the file, or give {option('input_format')}"
                ) from None
        else:
            yield before, held[start:at], record
            number, before = number + 1, ""


def _more(source: Input, decoder: codecs.IncrementalDecoder, room: int) -> str:
    """Empty only at the end. Unless a long record is being gathered, it is what a pipe has sent so far."""
    read = source.stream.read if room > _PIECE else source.stream.read1  # type: ignore[attr-defined]
    while data := read(room):
        if text := decoder.decode(data):
            return text
    return decoder.decode(b"", final=True)


def _may_be_cut_off(error: ValueError) -> bool:
    return isinstance(error, json.JSONDecodeError) and (error.pos > len(error.doc) - 16 or "Unterminated" in error.msg)


def _reason(error: ValueError) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return "a number is too long"
    rest = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    return f"{error.msg.removesuffix(' at')} at {repr(rest) if rest else 'the end'}"


def _not_a_record(value: Any) -> BadRecordError:
    advice = f" For a JSON array use {option('input_format', 'json')}" if isinstance(value, list) else ""
    return BadRecordError(f'a record must be an object such as {{"id": "a1", "text": "..."}}.{advice}')
