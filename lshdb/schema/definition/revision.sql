-- A program that was started before a migration must not go on writing after it.
-- The trigger that calls this function is in tables.sql.

CREATE OR REPLACE FUNCTION lshdb._refuse_other_revision() RETURNS trigger
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF NEW.writer_revision IS DISTINCT FROM (SELECT version_num FROM lshdb.alembic_version) THEN
        RAISE SQLSTATE 'LS001' USING
            MESSAGE = 'the database has been migrated to a schema that this program does not know',
            HINT = 'Upgrade lshdb, and start the program again.';
    END IF;
    NEW.writer_revision := NULL;
    RETURN NEW;
END $$;
COMMENT ON FUNCTION lshdb._refuse_other_revision IS 'Internal: each write must name the revision that it was made for.';
