"""From release 0.1 to 0.2. Each SQL file says what it changes."""

import re
from pathlib import Path

from alembic import op

revision = "0002"
down_revision = "0001"

# Up to a semicolon outside quotes and comments. Citus sends its workers the whole message that a statement came in.
STATEMENT = re.compile(r"(?:(\$\w*\$).*?\1|'[^']*'|--[^\n]*|[^;])++(?=;)", re.DOTALL)


def upgrade() -> None:
    for file in sorted(Path(__file__).with_name(revision).glob("*.sql")):
        for statement in STATEMENT.finditer(file.read_text("utf-8")):
            op.execute(statement[0].strip().replace(":", r"\:"))  # or ":name" would be read as a parameter
