-- name: is_role
SELECT true FROM pg_roles WHERE rolname = %(role)s;

-- name: owner
SELECT pg_get_userbyid(relowner)::text, pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'lshdb.records'::regclass;

-- name: revoke
REVOKE ALL ON ALL TABLES IN SCHEMA lshdb FROM {role};
REVOKE ALL ON ALL SEQUENCES IN SCHEMA lshdb FROM {role};
REVOKE ALL ON SCHEMA lshdb FROM {role};

-- name: read
GRANT USAGE ON SCHEMA lshdb TO {role};
GRANT SELECT ON lshdb.collections, lshdb.documents, lshdb.clusters, lshdb.health, lshdb.alembic_version, lshdb.generations,
    lshdb.records, lshdb.sketches, lshdb.bands, lshdb.runs, lshdb.postings, lshdb.pending_postings, lshdb.removed,
    lshdb.hot_buckets, lshdb.components, lshdb.members, lshdb.links, lshdb.follows, lshdb.counter_deltas,
    lshdb.candidates, lshdb.reviews, lshdb.verdicts TO {role};
GRANT SELECT (follow) ON lshdb.follow_queue TO {role};

-- name: write
GRANT SELECT, INSERT, UPDATE, DELETE ON lshdb.generations, lshdb.records, lshdb.sketches, lshdb.runs, lshdb.postings,
    lshdb.pending_postings, lshdb.removed, lshdb.hot_buckets, lshdb.components, lshdb.members, lshdb.links, lshdb.rebuild_queue,
    lshdb.claims, lshdb.outputs, lshdb.follow_queue, lshdb.counter_deltas, lshdb.verdicts TO {role};
GRANT USAGE, SELECT ON lshdb.run_ids, lshdb.write_sequence, lshdb.cluster_ids, lshdb.pause TO {role};
GRANT UPDATE ON lshdb.pause TO {role};
GRANT UPDATE (source, layout, seen_at, is_running) ON lshdb.follows TO {role};

-- name: reapply
-- A granted role is known by its right on one column of follow_queue, which no default privilege can give.
DO $reapply$
DECLARE
    owner oid := (SELECT relowner FROM pg_class WHERE oid = 'lshdb.records'::regclass);
    role record;
BEGIN
    FOR role IN
        WITH granted AS (
            SELECT grantee FROM pg_attribute, aclexplode(attacl)
            WHERE attrelid = 'lshdb.follow_queue'::regclass AND attname = 'follow'
        ), writers AS (
            SELECT grantee FROM pg_class, aclexplode(relacl)
            WHERE oid = 'lshdb.generations'::regclass AND privilege_type = 'INSERT'
        ), by_default AS (
            SELECT grantee FROM pg_default_acl, aclexplode(defaclacl)
            WHERE defaclrole IN (owner, quote_ident(current_user)::regrole) AND defaclnamespace IN (0, 'lshdb'::regnamespace)
                AND defaclobjtype IN ('r', 'S', 'n')
        )
        SELECT rolname, oid IN (TABLE granted) AS reads, oid IN (TABLE writers) AS writes FROM pg_roles
        WHERE oid <> owner AND oid IN (TABLE granted UNION TABLE by_default)
    LOOP
        EXECUTE format({revoke}, role.rolname);
        IF role.reads THEN
            EXECUTE format({read}, role.rolname);
        END IF;
        IF role.reads AND role.writes THEN
            EXECUTE format({write}, role.rolname);
        END IF;
    END LOOP;
    REVOKE ALL ON ALL TABLES IN SCHEMA lshdb FROM PUBLIC;
    REVOKE ALL ON ALL SEQUENCES IN SCHEMA lshdb FROM PUBLIC;
    REVOKE ALL ON SCHEMA lshdb FROM PUBLIC;
END $reapply$;
