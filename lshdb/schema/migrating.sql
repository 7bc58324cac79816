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
