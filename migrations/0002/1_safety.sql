-- A program that was started before a migration must not go on writing after it.
ALTER TABLE lshdb.generations ADD writer_revision text;

CREATE FUNCTION lshdb.refuse_other_revision() RETURNS trigger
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
COMMENT ON FUNCTION lshdb.refuse_other_revision IS 'Internal: each write must name the revision that it was made for.';

CREATE TRIGGER refuse_other_revision BEFORE UPDATE OF version ON lshdb.generations
FOR EACH ROW WHEN (NEW.version <> OLD.version) EXECUTE FUNCTION lshdb.refuse_other_revision();

CREATE TABLE lshdb.rebuild_claims (collection text COLLATE "C" PRIMARY KEY);
COMMENT ON TABLE lshdb.rebuild_claims IS 'Internal: a rebuild holds a row here, which it never commits.';

-- A follower notices a table that was swapped or rewritten.
ALTER TABLE lshdb.follows ADD source_schema text, ADD source_name text, ADD layout text;
UPDATE lshdb.follows f SET source_schema = n.nspname, source_name = c.relname
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = f.source;

-- Under a publication of all tables, PostgreSQL deletes only from a table whose rows can be identified.
ALTER TABLE lshdb.links REPLICA IDENTITY FULL;
DO $$
BEGIN
    -- On Citus the index is not unique.
    IF (SELECT indisunique FROM pg_index WHERE indexrelid = to_regclass('lshdb.records_id')) THEN
        ALTER TABLE lshdb.records REPLICA IDENTITY USING INDEX records_id;
    ELSE
        ALTER TABLE lshdb.records REPLICA IDENTITY FULL;
    END IF;
END $$;
