-- Installs the extension intarray, and defines lshdb._overlap, which counts the values that two sorted sets share.
--
-- intarray may already be installed in some other schema. So the function's body is written to suit, and is a plain string
-- that is not bound to the extension. A dump of this schema then restores into any database.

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
