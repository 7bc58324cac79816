-- name: has_versions
-- The catalogs are read directly: to_regclass may answer from a cache that predates another process's set-up.
SELECT true FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = 'lshdb' AND c.relname = 'alembic_version';

-- name: version
SELECT version_num::text FROM lshdb.alembic_version;

-- name: lock
SELECT pg_advisory_xact_lock(x'6c736864'::integer, 0);
