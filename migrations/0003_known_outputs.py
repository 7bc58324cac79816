"""From release 0.2 to 0.3. It changes only tables and data: lshdb applies the functions and views afterwards."""

from pathlib import Path

from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for file in sorted(Path(__file__).with_name(revision).glob("*.sql")):
        # Citus sends its workers the whole message that a statement came in, so each is sent alone.
        for statement in file.read_text("utf-8").split(";\n"):
            if statement.strip():
                op.execute(statement.strip().replace(":", r"\:"))  # or ":name" would be read as a parameter
