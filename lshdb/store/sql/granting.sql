-- name: is_role
SELECT true FROM pg_roles WHERE rolname = %(role)s;

-- name: owner
SELECT pg_get_userbyid(relowner)::text, pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'lshdb.records'::regclass;

-- name: revoke
REVOKE ALL ON ALL TABLES IN SCHEMA lshdb FROM {role};
REVOKE ALL ON SCHEMA lshdb FROM {role};

-- name: read
GRANT USAGE ON SCHEMA lshdb TO {role};
GRANT SELECT ON lshdb.collections, lshdb.documents, lshdb.clusters, lshdb.alembic_version, lshdb.generations,
    lshdb.records, lshdb.sketches, lshdb.bands, lshdb.fingerprints, lshdb.crowds, lshdb.components, lshdb.members,
    lshdb.links, lshdb.follows TO {role};
GRANT SELECT (follow) ON lshdb.follow_queue TO {role};

-- name: write
GRANT SELECT, INSERT, UPDATE, DELETE ON lshdb.generations, lshdb.records, lshdb.sketches, lshdb.bands, lshdb.fingerprints,
    lshdb.crowds, lshdb.components, lshdb.members, lshdb.links, lshdb.rebuild_queue, lshdb.follow_queue TO {role};
