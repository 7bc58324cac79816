-- name: has_versions
-- The catalogs are read directly: to_regclass may answer from a cache that predates another process's set-up.
SELECT true FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = 'lshdb' AND c.relname = 'alembic_version';

-- name: version
SELECT version_num::text FROM lshdb.alembic_version;

-- name: create_schema
-- IF NOT EXISTS would still ask for the right to create schemas, which the owner of a ready-made one may lack.
DO $$ BEGIN IF to_regnamespace('lshdb') IS NULL THEN CREATE SCHEMA lshdb; END IF; END $$;

-- name: create_versions
-- As Alembic would. Of two processes the second waits here, and fails. Any role could hold up an advisory lock.
CREATE TABLE lshdb.alembic_version (version_num varchar(32) NOT NULL, CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num));

-- name: await_other_migration
LOCK TABLE lshdb.alembic_version IN SHARE ROW EXCLUSIVE MODE;

-- name: stop_writers
-- The update makes a writer with an older snapshot fail, where it would not see the new revision.
LOCK TABLE lshdb.generations IN EXCLUSIVE MODE;
UPDATE lshdb.generations SET version = version;

-- name: drop_internal_functions
-- The definition may have dropped an internal function, or changed its arguments, which CREATE OR REPLACE cannot do.
-- So they are all made anew, except those that a view, a trigger or a public function depends on.
DO $$
DECLARE
    unused text;
BEGIN
    LOOP
        SELECT string_agg(p.oid::regprocedure::text, ', ') INTO unused
        FROM pg_proc p
        WHERE p.pronamespace = 'lshdb'::regnamespace AND p.prorettype <> 'trigger'::regtype
            AND obj_description(p.oid, 'pg_proc') LIKE 'Internal:%'
            AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = p.oid);
        EXIT WHEN unused IS NULL;
        EXECUTE 'DROP FUNCTION ' || unused;
    END LOOP;
END $$;
