"""${message}"""

import re
from pathlib import Path

from alembic import op

revision = "${up_revision}"
down_revision = "${down_revision}"

# Up to a semicolon outside quotes and comments. Citus sends its workers the whole message that a statement came in.
STATEMENT = re.compile(r"(?:(\$\w*\$).*?\1|'[^']*'|--[^\n]*|[^;])++(?=;)", re.DOTALL)


def upgrade() -> None:
    for file in sorted(Path(__file__).with_name(revision).glob("*.sql")):
        for statement in STATEMENT.finditer(file.read_text("utf-8")):
            op.execute(statement[0].strip().replace(":", r"\:"))  # or ":name" would be read as a parameter
