"""The tables, declared. Migrations make them, and a test holds the two equal."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    Uuid,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, REGCLASS

metadata = MetaData(schema="lshdb")
_KEY = Text(collation="C")
_MOMENT = DateTime(timezone=True)


def _required(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind) for name, kind in types.items()]


def _key(**types: Any) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True, autoincrement=False) for name, kind in types.items()]


Table(
    "generations",
    metadata,
    Column("id", Integer, Identity(always=True, maxvalue=2**23 - 2), primary_key=True),
    *_required(collection=_KEY, state=Text, threshold=Double, unit=Text, shingle_size=Integer),
    *_required(bands=Integer, rows=Integer, store_text=Boolean, created_at=_MOMENT),
    *_required(version=BigInteger, documents=BigInteger, next_serial=BigInteger, next_ordinal=BigInteger),
    *_optional(min_words=Integer, follow=Integer, successor=Integer),
    Index("generations_live", "collection", unique=True, postgresql_where=text("state = 'live'")),
)
Table(
    "records",
    metadata,
    *_required(sketch=BigInteger, ordinal=BigInteger, added_at=_MOMENT, updated_at=_MOMENT, generation=Integer),
    *_required(size=Integer, digest=Uuid, id=_KEY, metadata=JSONB),
    *_optional(text=Text, data=LargeBinary),
    Index("records_id", "id", "generation", unique=True),
    Index("records_sketch", "sketch", "ordinal"),
)
Table(
    "sketches",
    metadata,
    *_key(id=BigInteger),
    *_required(digest=Uuid, signature=ARRAY(Integer), confirm=ARRAY(Integer), shingles=ARRAY(Integer)),
    *_optional(fingerprints=ARRAY(BigInteger)),
    Index("sketches_digest", "digest"),
)
for _name in ("bands", "fingerprints"):
    Table(
        _name,
        metadata,
        *_required(hash=BigInteger, sketch=BigInteger),
        Index(f"{_name}_hash", "hash", "sketch"),
    )
Table(
    "crowds",
    metadata,
    *_key(hash=BigInteger, generation=Integer),
    *_optional(delegate=BigInteger),
    *_required(outsiders=ARRAY(BigInteger)),
)
Table(
    "components",
    metadata,
    *_key(id=BigInteger),
    *_required(size=BigInteger, oldest=BigInteger, name=_KEY),
    Index("components_name", "name"),
)
Table(
    "members",
    metadata,
    *_key(sketch=BigInteger),
    *_required(cluster=BigInteger),
    Index("members_cluster", "cluster"),
)
Table(
    "links",
    metadata,
    *_required(sketch=BigInteger, other=BigInteger),
    Index("links_sketch", "sketch"),
    Index("links_other", "other"),
)
Table(
    "follows",
    metadata,
    Column("id", Integer, Identity(always=True), primary_key=True),
    *_required(source=REGCLASS, id_field=Text, text_fields=ARRAY(Text), metadata_fields=ARRAY(Text)),
)
Table(
    "follow_queue",
    metadata,
    *_key(follow=Integer),
    Column("id", BigInteger, Identity(always=True), primary_key=True),
    *_optional(key=Text),
)
Table("rebuild_queue", metadata, *_key(generation=Integer, key=_KEY))
