"""What every source has in common: records are mapped to entries, and bad ones are reported in place."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from xxhash import xxh3_128

from lshdb.entries import NO_METADATA, Entry, MadeUpId, as_content, as_metadata, given_id
from lshdb.errors import BadRecordError, UsageError
from lshdb.sketch.shingles import Unit

Reject: TypeAlias = Callable[[BadRecordError], None]
# A record with its line or row number. A reader passes on what it cannot read as an error, and goes on.
Placed: TypeAlias = tuple[int, "Mapping[Any, Any] | BadRecordError"]

_EXPORTED = ("id", "text", "metadata")
_as_entry = partial(tuple.__new__, Entry)


class Origin(NamedTuple):
    name: str  # for messages
    place: str  # what its numbers count: "line", "row" or "record"; empty for a file that is one document
    identity: str = ""  # part of made-up ids, so that the same text in two files is two documents

    def error(self, number: int | None, problem: object, id: str | None = None) -> BadRecordError:
        where = [self.name, f"{self.place} {number}" if self.place and number else ""]
        return BadRecordError(f"{', '.join(filter(None, where))}: {str(problem).rstrip('.')}.", id)


class Source(ABC):
    """Documents for ``add``, ``sync`` and the searches. ``lshdb.read`` and its siblings make one."""

    @abstractmethod
    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]: ...

    def fraction_read(self) -> float | None:
        return None

    def arrow_schema(self) -> Any:
        """The records' column types, if they came from Parquet."""
        return None


def stop(error: BadRecordError) -> None:
    """The way to reject a record when none may be skipped."""
    raise error


class _Keys(NamedTuple):
    id: Any
    texts: tuple[Any, ...]
    others: tuple[Any, ...]


def plain_name(name: Any) -> str:
    """Field names match whatever their case and the spaces around and inside them."""
    return " ".join(str(name).replace("\ufeff", "").replace("_", " ").split()).lower()


@dataclass(frozen=True)
class Fields:
    """Which fields hold the id and the content. The rest is metadata."""

    id: str | None = None
    texts: tuple[str, ...] = ("text",)
    item: str | None = None

    @classmethod
    def named(cls, id_field: str | None, text_field: str | Sequence[str] | None, item_field: str | None) -> Fields:
        texts = (text_field,) if isinstance(text_field, str) else tuple(text_field or ())
        if item_field and texts:
            raise UsageError("Give --item-field for a table of one item a row, or --text-field for lists, not both.")
        return cls(
            id_field or ("id" if item_field else None),
            (item_field,) if item_field else texts or ("text",),
            item_field,
        )

    def match(self, names: Iterable[Any], what: str = "field") -> _Keys:
        names = tuple(names)

        def find(wanted: str, option: str | None) -> Any:
            found = [wanted] if wanted in names else [name for name in names if plain_name(name) == plain_name(wanted)]
            if len(found) > 1:
                raise BadRecordError(f'"{found[0]}" and "{found[1]}" could both be the "{wanted}" {what}. Rename one')
            if option and not found:
                listed = ", ".join(str(name)[:40] for name in names[:20]) or "none"
                raise BadRecordError(f'no "{wanted}" {what} (found: {listed}). Name it with {option}')
            return found[0] if found else None

        texts = tuple(find(name, "--item-field" if self.item else "--text-field") for name in self.texts)
        key = find(self.id or "id", "--id-field" if self.id else None)
        return _Keys(
            key,
            texts,
            () if self.item else tuple(name for name in names if name != key and name not in texts),
        )

    def entries(self, origin: Origin, records: Iterable[Placed], unit: Unit, reject: Reject) -> Iterator[Entry]:
        shapes: dict[tuple[Any, ...], _Keys] = {}
        for number, record in records:
            key = None
            try:
                if isinstance(record, BadRecordError):
                    key = record.id
                    raise record
                shape = tuple(record)
                if (keys := shapes.get(shape)) is None:
                    key = self._id_despite(record)
                    keys = shapes[shape] = self.match(shape)
                    if len(shapes) > 1000:
                        shapes.clear()
                id_key, texts, others = keys
                key = None if id_key is None else given_id(record[id_key])
                if self.item and key is None:
                    raise BadRecordError(f'"{self.id}" is empty, so the item belongs to no set')
                value = record[texts[0]] if len(texts) == 1 else _joined([record[name] for name in texts], unit)
                if value is None and shape == _EXPORTED and origin.identity:
                    raise BadRecordError("this was exported without its text, so it would be blank. Add the original")
                content, body = as_content(([] if value == "" else [value]) if self.item else value, unit)
                metadata = _metadata(record, others) if others else NO_METADATA
            except BadRecordError as error:
                reject(origin.error(number, error, key))
            else:
                yield _as_entry((key or _made_up_id(origin, number, metadata, body), content, body, metadata, record))

    def _id_despite(self, record: Mapping[Any, Any]) -> str | None:
        """The id of a record that may lack its text, so that sync spares that document."""
        for name, value in record.items():
            if plain_name(name) == plain_name(self.id or "id"):
                return given_id(value)
        return None


def _made_up_id(origin: Origin, number: int, metadata: bytes, body: bytes) -> MadeUpId:
    digest = xxh3_128(origin.identity.encode(errors="surrogateescape") + metadata)
    digest.update(body)
    key = MadeUpId(digest.hexdigest()[:24])
    key.place = number
    return key


def _joined(values: list[Any], unit: Unit) -> Any:
    parts = [as_content(value, unit)[0] for value in values]
    if unit == "item":
        return [item for part in parts for item in part]
    return (b"" if unit == "byte" else "\n").join(filter(None, parts))  # type: ignore[arg-type]


def _metadata(record: Mapping[Any, Any], names: tuple[Any, ...]) -> bytes:
    """A lone ``metadata`` field that holds an object is the metadata itself, as ``export`` writes it."""
    if names == ("metadata",):
        value = record["metadata"]
        if isinstance(value, str) and value.startswith("{"):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                value = record["metadata"]
        if value is None or isinstance(value, Mapping):
            return as_metadata(value or {})
    return as_metadata({name: record[name] for name in names})
