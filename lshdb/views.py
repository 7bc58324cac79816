"""The analysts' views as SQLAlchemy tables, to join to an application's own models.

They have a ``MetaData`` of their own, so the application's ``create_all`` and Alembic never see them.

>>> from sqlalchemy import select
>>> query = select(clusters.c.id).where(clusters.c.collection == "news")
"""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, DateTime, Double, Integer, MetaData, Table, Text
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

_metadata = MetaData(schema="lshdb")


def _view(view: str, /, **types: Any) -> Table:
    return Table(view, _metadata, *(Column(name, kind) for name, kind in types.items()))


collections = _view(
    "collections",
    name=Text,
    documents=BigInteger,
    threshold=Double,
    unit=Text,
    shingle_size=Integer,
    bands=Integer,
    rows=Integer,
    passages=Boolean,
    min_words=Integer,
    store_text=Boolean,
    created_at=DateTime(timezone=True),
    ignore=ARRAY(Text),
    template=ARRAY(Text),
    language=Text,
    word_rules=Integer,
    scope=ARRAY(Text),
    weighted=Boolean,
    containment=Boolean,
    names=Boolean,
    role=ARRAY(Text),
)
documents = _view(
    "documents",
    collection=Text,
    id=Text,
    text=Text,
    metadata=JSONB,
    signature=ARRAY(Integer),
    added_at=DateTime(timezone=True),
    updated_at=DateTime(timezone=True),
    sketch=BigInteger,
)
health = _view(
    "health",
    collection=Text,
    documents=BigInteger,
    backlog=BigInteger,
    backlog_since=DateTime(timezone=True),
    follower_seen_at=DateTime(timezone=True),
    advice=Text,
)
bands = _view("bands", hash=BigInteger, sketch=BigInteger)
candidates = _view("candidates", collection=Text, id=Text, other=Text, shared_bands=Integer)
clusters = _view(
    "clusters",
    collection=Text,
    cluster=Text,
    id=Text,
    size=BigInteger,
    key=BigInteger,
    changed_at=DateTime(timezone=True),
)
reviews = _view(
    "reviews",
    collection=Text,
    id_a=Text,
    id_b=Text,
    verdict=Text,
    reviewed_by=Text,
    reviewed_at=DateTime(timezone=True),
)
