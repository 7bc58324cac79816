"""Which fields of a record hold its id and its content, and how a record becomes an entry."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from xxhash import xxh3_128

from lshdb.errors import BadRecordError, UsageError
from lshdb.formats import ID_RULES
from lshdb.records import scopes
from lshdb.records.contents import as_content, joined
from lshdb.records.entries import Entry, MadeUpId, Origin, as_entry, as_id, given_id
from lshdb.records.metadata import NO_METADATA, as_metadata
from lshdb.records.paths import EVERY_FIELD, FieldPath, absent, every_field, inside, plain_name, without
from lshdb.records.values import is_missing
from lshdb.sketch.shingles import Unit
from lshdb.spelling import option

Reject: TypeAlias = Callable[[BadRecordError], None]
# A record with its line or row number. A reader passes on what it cannot read as an error, and goes on.
Placed: TypeAlias = tuple[int, "Mapping[Any, Any] | BadRecordError"]

EXPORTED = ("id", "text", "metadata")
# Where chat data sets keep their messages. They serve if there is no text field.
_CHAT_FIELDS = ("messages", "conversations", "conversation")
_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")


class _Keys(NamedTuple):
    """Each of the first two is a field's name, or a ``FieldPath``."""

    id: Any
    texts: tuple[Any, ...]
    others: tuple[Any, ...]
    chats: tuple[Any, ...]  # those of the text fields that are named as a chat's messages are
    are_plain: bool  # one text field, and neither a path nor a chat
    label: Any  # the id's field, for a job that needs no ids and only shows them


@dataclass(frozen=True)
class Fields:
    """Which fields hold the id and the content. The rest is metadata."""

    id: str | None = None
    texts: tuple[str, ...] = ("text",)
    item: str | None = None
    ids: str | None = None  # one of ID_RULES
    weight: str | None = None
    # For a job that needs no ids, and of the metadata only these keys. Nothing else is read, if the format allows.
    metadata_keys: tuple[str, ...] | None = None
    # Whether a record may lack some of several text fields. The job must then check that each was found somewhere.
    uses_those_present: bool = False

    def __post_init__(self) -> None:
        if self.ids not in (None, *ID_RULES):
            raise UsageError(f'There is no rule "{self.ids}" for {option("ids")}. Choose from {", ".join(ID_RULES)}.')
        if self.ids == "ignore" and self.item:
            raise UsageError(f"The id says which set an item belongs to, so {option('ids', 'ignore')} cannot work.")

    @classmethod
    def named(
        cls,
        id_field: str | None,
        text_field: str | Sequence[str] | None,
        item_field: str | None,
        ids: str | None,
        weight_field: str | None,
    ) -> Fields:
        texts = (text_field,) if isinstance(text_field, str) else tuple(text_field or ())
        if item_field and texts:
            raise UsageError(
                f"Give {option('item_field')} for one item a row, or {option('text_field')} for lists, not both."
            )
        if weight_field and not item_field:
            raise UsageError(
                f"{option('weight_field')} is for a table of one item a row. Give {option('item_field')} too."
            )
        return cls(
            id_field or ("id" if item_field else None),
            (item_field,) if item_field else texts or ("text",),
            item_field,
            ids,
            weight_field,
        )

    def are_named_by(self, names: Set[str]) -> bool:
        """Whether these plain names of columns include the text's, as a header's do."""
        wanted = [{plain_name(name), plain_name(name.partition(".")[0])} for name in self.texts if name != EVERY_FIELD]
        if self.texts == ("text",):
            wanted[0].update(_CHAT_FIELDS)
        found = [not names.isdisjoint(spellings) for spellings in wanted]
        return any(found) and (self.uses_those_present or all(found))

    def match(self, names: Iterable[Any], what: str = "field") -> _Keys:
        """Find the fields among the names of a record, or among those of a table's columns."""
        names = tuple(names)
        key = _find(self.id or "id", names, what, "id_field" if self.id and self.ids != "ignore" else None)
        texts = self._text_fields(names, key, what)
        label = key if self.metadata_keys is not None else None
        if self.ids == "ignore":
            key = None
        if self.item:
            others: tuple[Any, ...] = ()
        elif self.metadata_keys is None:
            others = tuple(name for name in names if name != key and name not in texts)
        else:
            others = tuple(name for name in names if any(_may_hold(name, wanted) for wanted in self.metadata_keys))
        chats = tuple(name for name in texts if plain_name(name) in _CHAT_FIELDS)
        plain = len(texts) == 1 and EVERY_FIELD not in self.texts and FieldPath not in (type(key), type(texts[0]))
        return _Keys(key, texts, others, chats, plain and not chats, label)

    def text_names(self, names: tuple[Any, ...]) -> tuple[Any, ...]:
        """Those of a record's fields that hold its text, in order. None at all if it lacks them."""
        try:
            return _keys_for(self, names).texts
        except BadRecordError:
            return ()

    def _text_fields(self, names: tuple[Any, ...], key: Any, what: str) -> tuple[Any, ...]:
        if EVERY_FIELD in self.texts:
            return tuple(sorted((name for name in names if name != key), key=plain_name))
        if self.texts == ("text",) and _find("text", names, what) is None:
            for name in names:
                if plain_name(name) in _CHAT_FIELDS:
                    return (name,)
        wanted = self.texts
        if self.uses_those_present:
            wanted = tuple(name for name in wanted if _find(name, names, what) is not None) or wanted
        texts = tuple(_find(name, names, what, "item_field" if self.item else "text_field") for name in wanted)
        return (*texts, _find(self.weight, names, what, "weight_field")) if self.weight else texts

    def entries(self, origin: Origin, records: Iterable[Placed], unit: Unit, reject: Reject) -> Iterator[Entry]:
        last_shape, by_file = None, self.ids == "by-file"
        for number, record in records:
            key = None
            try:
                if isinstance(record, BadRecordError):
                    key = record.id
                    raise record
                shape = tuple(record)
                if shape != last_shape:
                    try:
                        keys = _keys_for(self, shape)
                    except BadRecordError:
                        key = self._id_despite(origin, record)
                        raise
                    last_shape = shape
                id_key, texts, others, _, are_plain, label = keys
                if id_key is not None:
                    key = given_id(record[id_key] if are_plain else _value(record, id_key))
                if by_file:
                    key = _within_file(origin, key)
                if self.item and key is None:
                    raise BadRecordError(f'"{self.id}" is empty, so the item belongs to no set')
                value = record[texts[0]] if are_plain else self._content(record, keys, unit)
                if value is None and shape == EXPORTED and origin.identity:
                    raise BadRecordError("this was exported without its text, so it would be blank. Add the original")
                content, body = as_content(self._row(value) if self.item else value, unit)
                if not others:
                    metadata = NO_METADATA
                elif self.metadata_keys is not None:
                    metadata = _chosen_metadata({name: record[name] for name in others}, self.metadata_keys)
                elif are_plain:
                    metadata = _metadata(record, others)
                else:
                    rest = without(record, [id_key, *texts])
                    metadata = _metadata(rest, tuple(name for name in others if name in rest))
            except BadRecordError as error:
                reject(origin.error(number, error, key))
            else:
                if not key:
                    key = _made_up_id(origin, metadata, body) if self.metadata_keys is None else _label(record, label)
                yield as_entry((key, content, body, metadata, record, origin, number))

    def _row(self, value: Any) -> list[Any]:
        """The set of a long table's row: its item, or that with its weight."""
        item = value[0] if self.weight else value
        return [] if item == "" or is_missing(item) else [value]

    def _content(self, record: Mapping[Any, Any], keys: _Keys, unit: Unit) -> Any:
        values = [_chat(record[name]) if name in keys.chats else _value(record, name) for name in keys.texts]
        if self.weight:
            return tuple(values)
        if EVERY_FIELD not in self.texts:
            return values[0] if len(values) == 1 else joined(values, unit)
        return every_field(keys.texts, values, unit)

    def _id_despite(self, origin: Origin, record: Mapping[Any, Any]) -> str | None:
        """The id of a record that may lack its text, so that sync spares that document."""
        for name, value in record.items():
            if plain_name(name) == plain_name(self.id or "id") and self.ids != "ignore":
                return _within_file(origin, given_id(value)) if self.ids == "by-file" else given_id(value)
        return None


USUAL_FIELDS = Fields()
_keys_for = lru_cache(1000)(Fields.match)


def _find(wanted: str, names: tuple[Any, ...], what: str, named_by: str | None = None) -> Any:
    """A field's name as the record spells it, or a ``FieldPath``. With ``named_by``, an option, it must be there."""
    found = [wanted] if wanted in names else [name for name in names if plain_name(name) == plain_name(wanted)]
    if len(found) > 1:
        raise BadRecordError(f'"{found[0]}" and "{found[1]}" could both be the "{wanted}" {what}. Rename one')
    if found:
        return found[0]
    first, *keys = wanted.split(".")
    if keys and (field := _find(first, names, what)) is not None:
        return FieldPath(field, tuple(keys), named_by or "")
    if named_by:
        raise absent(wanted, what, names, named_by)
    return None


def _may_hold(name: Any, key: str) -> bool:
    """Whether a key of the metadata is this field, or may lie inside it."""
    return name == "metadata" or any(name in (spelled, spelled.partition(".")[0]) for spelled in scopes.spellings(key))


def _value(record: Mapping[Any, Any], name: Any) -> Any:
    return inside(record[name.field], name) if type(name) is FieldPath else record[name]


def is_plain_text(name: Any, value: Any) -> bool:
    """Whether a text field's value is its text just as it stands, or is missing."""
    if isinstance(value, str):
        return not (_LIST_OF_OBJECTS.match(value) and plain_name(name) in _CHAT_FIELDS)
    return is_missing(value)


def _label(record: Mapping[Any, Any], name: Any) -> str:
    """An id that is only shown. It is empty if the record has none, or one that could be no id."""
    try:
        return (name is not None and given_id(_value(record, name))) or ""
    except BadRecordError:
        return ""


def _chat(value: Any) -> Any:
    """A table's cell holds a chat as JSON."""
    if not (isinstance(value, str) and _LIST_OF_OBJECTS.match(value)):
        return value
    try:
        return json.loads(value, strict=False)
    except (ValueError, RecursionError):
        raise BadRecordError(
            "the chat is not JSON, so its turns cannot be told apart. Write it with json.dumps, or save JSON Lines"
        ) from None


def _within_file(origin: Origin, key: str | None) -> str | None:
    return key and as_id(f"{origin.identity or '-'}:{key}")


def _made_up_id(origin: Origin, metadata: bytes, body: bytes) -> MadeUpId:
    digest = xxh3_128(origin.identity.encode(errors="surrogateescape") + metadata)
    digest.update(body)
    return MadeUpId(digest.hexdigest()[:24])


def _metadata(record: Mapping[Any, Any], names: tuple[Any, ...]) -> bytes:
    """A lone ``metadata`` field that holds an object is the metadata itself, as ``export`` writes it."""
    if names in (("metadata",), ("id", "metadata")):  # the id is among them when it is ignored
        value = _decoded(record["metadata"])
        if value is None or isinstance(value, Mapping):
            return as_metadata({**{name: record[name] for name in names[:-1]}, **(value or {})})
    return as_metadata({name: record[name] for name in names})


def _chosen_metadata(fields: dict[Any, Any], keys: tuple[str, ...]) -> bytes:
    """The value of each key, stored under that key as it is written, even if that is a dotted path."""
    chosen = {}
    for key in keys:
        value = scopes.find(fields, key)
        if value is None and "metadata" in fields:
            value = scopes.find(_decoded(fields["metadata"]), key)
        if value is not None:
            chosen[key] = value
    return as_metadata(chosen)


def _decoded(value: Any) -> Any:
    """An object that a table's cell holds as JSON."""
    with suppress(ValueError, RecursionError):
        if isinstance(value, str) and value.startswith("{"):
            return json.loads(value)
    return value
