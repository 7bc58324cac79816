"""The first schema: tables, the SQL sketch, and the analysts' views and functions."""

from pathlib import Path

from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    for name in ("tables", "characters", "sketching", "analysis"):
        statements = (Path(__file__).with_name(revision) / f"{name}.sql").read_text("utf-8")
        op.execute(statements.strip(";\n").replace(":", r"\:"))  # or ":name" would be read as a parameter


def downgrade() -> None:
    raise NotImplementedError("Before this revision there is nothing. To remove lshdb, drop its schema.")
