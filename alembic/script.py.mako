"""${message}"""

from pathlib import Path

from lshdb.store.revisions import run_sql

revision = ${repr(up_revision)}
down_revision = ${repr(down_revision)}


def upgrade() -> None:
    run_sql((Path(__file__).with_name(revision) / "upgrade.sql").read_text("utf-8"))
