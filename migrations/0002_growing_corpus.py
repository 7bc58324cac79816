"""From release 0.1 to 0.2. Each SQL file says what it changes."""

from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for file in sorted(Path(__file__).with_name(revision).glob("*.sql")):
        op.execute(file.read_text("utf-8").strip(";\n").replace(":", r"\:"))  # or ":name" would be read as a parameter
