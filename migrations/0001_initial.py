"""The first schema: tables, the SQL sketch, and the analysts' views and functions."""

import json
from pathlib import Path

from lshdb.sketch.characters import tables
from lshdb.store.revisions import run_sql

revision = "0001"
down_revision = None

CHARACTER_FUNCTIONS = """
CREATE FUNCTION lshdb.character_kind(point integer) RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT get_byte('{kinds}'::bytea, width_bucket(point, '{{{starts}}}'::integer[]) - 1) $$;
COMMENT ON FUNCTION lshdb.character_kind IS 'Internal: the letter, as a byte, for a code point''s kind.';

CREATE FUNCTION lshdb.case_folds() RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT '{folds}'::jsonb $$;
COMMENT ON FUNCTION lshdb.case_folds IS 'Internal: the case folding of Unicode 13.';
"""


def upgrade() -> None:
    folder, frozen = Path(__file__).with_name(revision), tables()
    run_sql((folder / "tables.sql").read_text("utf-8"))
    run_sql(
        CHARACTER_FUNCTIONS.format(
            kinds=frozen["kinds"],
            starts=",".join(map(str, frozen["starts"])),
            folds=json.dumps(frozen["folds"], ensure_ascii=False),
        )
    )
    run_sql((folder / "sketching.sql").read_text("utf-8"))
    run_sql((folder / "analysis.sql").read_text("utf-8"))


def downgrade() -> None:
    raise NotImplementedError("Before this revision there is nothing. To remove lshdb, drop its schema.")
