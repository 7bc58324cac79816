-- The function is not bound to the extension, so that a dump of this schema restores into any database, wherever
-- intarray lies there.
DO $$
BEGIN
    -- By default it goes into this schema, off everyone's search path: its operators would shadow the built-in
    -- ones on integer[] and keep other applications from using their GIN indexes.
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'intarray') THEN
        CREATE EXTENSION intarray SCHEMA lshdb;
    END IF;
    EXECUTE (
        SELECT format(
            'CREATE OR REPLACE FUNCTION lshdb._overlap(a integer[], b integer[]) RETURNS integer '
            'LANGUAGE sql IMMUTABLE PARALLEL SAFE AS %L',
            format('SELECT %1$s.icount(a OPERATOR(%1$s.&) b)', extnamespace::regnamespace)
        )
        FROM pg_extension WHERE extname = 'intarray'
    );
END $$;
COMMENT ON FUNCTION lshdb._overlap IS 'Internal: how many values two sets share.';
