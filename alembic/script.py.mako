"""${message}"""

from pathlib import Path

from alembic import op

revision = "${up_revision}"
down_revision = "${down_revision}"


def upgrade() -> None:
    for file in sorted(Path(__file__).with_name(revision).glob("*.sql")):
        op.execute(file.read_text("utf-8").strip(";\n").replace(":", r"\:"))  # or ":name" would be read as a parameter
