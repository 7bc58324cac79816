"""JSON Lines, and JSON files that hold an array of records."""

import json
from collections.abc import Iterator
from typing import Any

from lshdb import limits
from lshdb.errors import BadRecordError
from lshdb.sources.base import Placed
from lshdb.sources.text import Input, is_decoded, too_long

_TOO_DEEP = f"the record nests deeper than {limits.METADATA_DEPTH} levels. Flatten it"
_DEEPEST = 4 * limits.METADATA_DEPTH  # past this, reading stops; below it, the one record is rejected


def read_json_lines(source: Input) -> Iterator[Placed]:
    # The standard decoder keeps long integers whole and accepts lone surrogates; the faster ones do not.
    decode = json.JSONDecoder(strict=False).raw_decode
    for number, line in enumerate(source.lines(), 1):
        if not is_decoded(line):
            yield number, source.misencoded()
        elif line := line.strip(" \t\n\ufeff"):
            try:
                record, end = decode(line)
                if end < len(line):
                    raise json.JSONDecodeError("More follows the record", line, end)
            except ValueError as error:
                problem = (
                    f"{error.msg}, column {error.colno}"
                    if isinstance(error, json.JSONDecodeError)
                    else "a number is too long"
                )
                yield (
                    number,
                    BadRecordError(f"not a JSON object ({problem}). Mend the line, or give --input-format"),
                )
            except RecursionError:
                yield number, BadRecordError(_TOO_DEEP)
            else:
                yield number, record if type(record) is dict else _not_a_record(record)


def read_json(source: Input) -> Iterator[Placed]:
    """An array of objects, or objects one after another."""
    import ijson

    feed, number, depth, outer = _Feed(source), 1, 0, 0
    builder = ijson.ObjectBuilder()
    try:
        for event, value in ijson.basic_parse(feed, multiple_values=True):
            if not depth and event in ("start_array", "end_array") and outer == (event == "end_array"):
                outer = not outer
                continue
            builder.event(event, value)
            depth += event.startswith("start") - event.startswith("end")
            if depth > _DEEPEST:
                raise BadRecordError(_TOO_DEEP)
            if not depth:
                yield (
                    number,
                    builder.value if isinstance(builder.value, dict) else _not_a_record(builder.value),
                )
                builder, number, feed.pending = ijson.ObjectBuilder(), number + 1, 0
    except BadRecordError as error:
        raise source.origin.error(number, error) from error
    except (ijson.JSONError, UnicodeDecodeError) as error:
        if feed.started:
            reason = str(error).removeprefix("b'").replace("\\n", "\n").partition("\n")[0].rstrip(".")
            raise source.origin.error(
                number, f"not valid JSON ({reason}). Mend the file, or give --input-format"
            ) from error


class _Feed:
    """UTF-8 for the parser, which would otherwise hold a record of any size."""

    def __init__(self, source: Input) -> None:
        self._source, self._text = source, source.text()
        self.pending, self.started = 0, False

    def read(self, size: int) -> bytes:
        # The parser starts a token again with each read, so a long one needs growing reads.
        text = self._text.read(max(size, self.pending // 2) if size else 0)
        self.pending += len(text)
        self.started |= bool(text.strip())
        if self.pending > limits.RECORD_CHARACTERS:
            raise too_long()
        if not is_decoded(text) or "\0" in text:
            raise self._source.misencoded()
        return text.encode()


def _not_a_record(value: Any) -> BadRecordError:
    advice = " For a JSON array use --input-format json" if isinstance(value, list) else ""
    return BadRecordError(f'a record must be an object such as {{"id": "a1", "text": "..."}}.{advice}')
