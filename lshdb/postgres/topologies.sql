-- name: has_citus
SELECT true FROM pg_extension WHERE extname = 'citus';

-- name: table_bytes
SELECT name, pg_total_relation_size(format('lshdb.%%I', name)) FROM unnest(%(tables)s) AS name;

-- name: recover
-- A worker that stopped in mid-commit still holds its part unseen, and a writer would add those ids again.
DO $$ BEGIN IF to_regproc('lshdb._recover') IS NOT NULL THEN PERFORM lshdb._recover(); END IF; END $$;

-- name: is_committing
-- A row lock ends with the coordinator's commit, and the workers commit after that. Until they have, the
-- transaction counts as committed and yet holds its other locks. An advisory lock would be simpler, but any
-- role can take one.
SELECT pg_sleep(0.001) IS NOT NULL FROM (
    SELECT min(pg_current_xact_id()::text::bigint - age(transactionid)) AS id
    FROM pg_locks WHERE granted AND pid <> pg_backend_pid() AND mode IN ('ExclusiveLock', 'RowExclusiveLock')
    GROUP BY pid
    HAVING bool_or(relation = %(table)s::regclass)
) AS writers
WHERE pg_xact_status(id::text::xid8) = 'committed';

-- name: is_distributed
SELECT true FROM pg_dist_partition WHERE logicalrelid = %(table)s::regclass;

-- name: workers
SELECT count(*) FROM pg_dist_node WHERE isactive AND noderole = 'primary' AND shouldhaveshards;

-- name: may_recover
SELECT has_function_privilege('recover_prepared_transactions()', 'EXECUTE');

-- name: citus_table_bytes
SELECT name, CASE WHEN relation IN (SELECT logicalrelid FROM pg_dist_partition)
    THEN citus_total_relation_size(relation) ELSE pg_total_relation_size(relation) END
FROM unnest(%(tables)s) AS name, CAST(format('lshdb.%%I', name) AS regclass) AS relation;

-- name: node_bytes
SELECT nodename || ':' || nodeport, sum(shard_size)::bigint FROM citus_shards
WHERE table_name IN (SELECT oid FROM pg_class WHERE relnamespace = 'lshdb'::regnamespace)
GROUP BY 1 ORDER BY 1;
