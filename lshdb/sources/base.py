"""What every source has in common: records are mapped to entries, and bad ones are reported in place."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

from xxhash import xxh3_128

from lshdb.errors import BadRecordError, UsageError
from lshdb.formats import ID_RULES
from lshdb.records.contents import as_content, joined
from lshdb.records.entries import Entry, MadeUpId, Origin, as_id, given_id
from lshdb.records.metadata import NO_METADATA, as_metadata
from lshdb.sketch.shingles import Unit
from lshdb.spelling import option

Reject: TypeAlias = Callable[[BadRecordError], None]
# A record with its line or row number. A reader passes on what it cannot read as an error, and goes on.
Placed: TypeAlias = tuple[int, "Mapping[Any, Any] | BadRecordError"]

EXPORTED = ("id", "text", "metadata")


class Source(ABC):
    """Documents for ``add``, ``sync`` and the searches. ``lshdb.read`` and its siblings make one."""

    fields: Fields
    from_files = False  # files and pipes, whose ids may be mere row numbers
    is_piped = False
    may_stall = True  # whether the next record may be long in coming

    @abstractmethod
    def entries(self, unit: Unit, reject: Reject) -> Iterator[Entry]: ...

    def with_ids(self, ids: str) -> Self:
        other = copy(self)
        other.fields = replace(self.fields, ids=ids)
        return other

    def files(self) -> list[str]:
        """The paths that it reads, which no output may replace."""
        return []

    def fraction_read(self) -> float | None:
        return None

    def confirm_whole(self, trust_empty: bool) -> None:  # noqa: B027
        """Before removing what it lacks: fail if it has changed since, or if one of its tables is an empty file."""

    def arrow_schema(self) -> Any:
        """The records' column types, if they came from Parquet or Arrow."""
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
    ids: str | None = None  # one of ID_RULES

    def __post_init__(self) -> None:
        if self.ids not in (None, *ID_RULES):
            raise UsageError(f'There is no rule "{self.ids}" for {option("ids")}. Choose from {", ".join(ID_RULES)}.')
        if self.ids == "ignore" and self.item:
            raise UsageError(f"The id says which set an item belongs to, so {option('ids', 'ignore')} cannot work.")

    @classmethod
    def named(
        cls, id_field: str | None, text_field: str | Sequence[str] | None, item_field: str | None, ids: str | None
    ) -> Fields:
        texts = (text_field,) if isinstance(text_field, str) else tuple(text_field or ())
        if item_field and texts:
            raise UsageError(
                f"Give {option('item_field')} for one item a row, or {option('text_field')} for lists, not both."
            )
        return cls(
            id_field or ("id" if item_field else None),
            (item_field,) if item_field else texts or ("text",),
            item_field,
            ids,
        )

    def match(self, names: Iterable[Any], what: str = "field") -> _Keys:
        names = tuple(names)

        def find(wanted: str, named_by: str | None) -> Any:
            found = [wanted] if wanted in names else [name for name in names if plain_name(name) == plain_name(wanted)]
            if len(found) > 1:
                raise BadRecordError(f'"{found[0]}" and "{found[1]}" could both be the "{wanted}" {what}. Rename one')
            if named_by and not found:
                listed = ", ".join(str(name)[:40] for name in names[:20]) or "none"
                raise BadRecordError(f'no "{wanted}" {what} (found: {listed}). Name it with {option(named_by)}')
            return found[0] if found else None

        texts = tuple(find(name, "item_field" if self.item else "text_field") for name in self.texts)
        key = None if self.ids == "ignore" else find(self.id or "id", "id_field" if self.id else None)
        return _Keys(
            key,
            texts,
            () if self.item else tuple(name for name in names if name != key and name not in texts),
        )

    def entries(self, origin: Origin, records: Iterable[Placed], unit: Unit, reject: Reject) -> Iterator[Entry]:
        shapes: dict[tuple[Any, ...], _Keys] = {}
        by_file = self.ids == "by-file"
        for number, record in records:
            key = None
            try:
                if isinstance(record, BadRecordError):
                    key = record.id
                    raise record
                shape = tuple(record)
                if (keys := shapes.get(shape)) is None:
                    key = self._id_despite(origin, record)
                    keys = shapes[shape] = self.match(shape)
                    if len(shapes) > 1000:
                        shapes.clear()
                id_key, texts, others = keys
                key = None if id_key is None else given_id(record[id_key])
                if by_file:
                    key = _within_file(origin, key)
                if self.item and key is None:
                    raise BadRecordError(f'"{self.id}" is empty, so the item belongs to no set')
                value = record[texts[0]] if len(texts) == 1 else joined([record[name] for name in texts], unit)
                if value is None and shape == EXPORTED and origin.identity:
                    raise BadRecordError("this was exported without its text, so it would be blank. Add the original")
                content, body = as_content(([] if value == "" else [value]) if self.item else value, unit)
                metadata = _metadata(record, others) if others else NO_METADATA
            except BadRecordError as error:
                reject(origin.error(number, error, key))
            else:
                key = key or _made_up_id(origin, metadata, body)
                yield Entry(key, content, body, metadata, record, origin, number)

    def _id_despite(self, origin: Origin, record: Mapping[Any, Any]) -> str | None:
        """The id of a record that may lack its text, so that sync spares that document."""
        for name, value in record.items():
            if plain_name(name) == plain_name(self.id or "id") and self.ids != "ignore":
                return _within_file(origin, given_id(value)) if self.ids == "by-file" else given_id(value)
        return None


def _within_file(origin: Origin, key: str | None) -> str | None:
    return key and as_id(f"{origin.identity or '-'}:{key}")


def _made_up_id(origin: Origin, metadata: bytes, body: bytes) -> MadeUpId:
    digest = xxh3_128(origin.identity.encode(errors="surrogateescape") + metadata)
    digest.update(body)
    return MadeUpId(digest.hexdigest()[:24])


def _metadata(record: Mapping[Any, Any], names: tuple[Any, ...]) -> bytes:
    """A lone ``metadata`` field that holds an object is the metadata itself, as ``export`` writes it."""
    if names in (("metadata",), ("id", "metadata")):  # the id is among them when it is ignored
        value = record["metadata"]
        if isinstance(value, str) and value.startswith("{"):
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                value = record["metadata"]
        if value is None or isinstance(value, Mapping):
            return as_metadata({**{name: record[name] for name in names[:-1]}, **(value or {})})
    return as_metadata({name: record[name] for name in names})
