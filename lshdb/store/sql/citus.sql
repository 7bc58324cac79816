-- name: is_distributed
SELECT true FROM pg_dist_partition WHERE logicalrelid = %(table)s::regclass;

-- name: workers
SELECT count(*) FROM pg_dist_node WHERE isactive AND noderole = 'primary' AND shouldhaveshards;

-- name: prepare
SET LOCAL citus.multi_shard_modify_mode = 'sequential';
LOCK TABLE lshdb.generations IN EXCLUSIVE MODE;
-- A unique index would have to hold the distribution column. The write lock keeps ids unique.
DROP INDEX lshdb.records_id;
CREATE INDEX records_id ON lshdb.records (id, generation);
-- Citus chooses shards from the values of the parameters, so it cannot use a generic plan.
ALTER FUNCTION lshdb.matches RESET plan_cache_mode;
ALTER FUNCTION lshdb.sketch_of RESET plan_cache_mode;

-- name: distribute
SELECT create_distributed_table(%(table)s::regclass, %(column)s, colocate_with => %(beside)s, shard_count => %(shards)s::integer);

-- name: drop_local_copy
SELECT truncate_local_data_after_distributing_table(%(table)s::regclass);

-- name: share_functions
SELECT create_distributed_function(oid::regprocedure) FROM pg_proc
WHERE pronamespace = 'lshdb'::regnamespace AND prorettype <> 'trigger'::regtype
    AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e');

-- name: recovery
-- Citus keeps this function from ordinary roles, and every writer needs it.
CREATE FUNCTION lshdb.recover() RETURNS integer
LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$ SELECT recover_prepared_transactions() WHERE has_table_privilege(session_user, 'lshdb.generations', 'UPDATE') $$;
COMMENT ON FUNCTION lshdb.recover IS 'Internal: finishes commits that a stopped worker left half done.';

-- name: may_recover
SELECT has_function_privilege('recover_prepared_transactions()', 'EXECUTE');

-- name: table_bytes
SELECT citus_total_relation_size(%(table)s::regclass);

-- name: node_bytes
SELECT nodename || ':' || nodeport, sum(shard_size)::bigint FROM citus_shards
WHERE table_name IN (SELECT oid FROM pg_class WHERE relnamespace = 'lshdb'::regnamespace)
GROUP BY 1 ORDER BY 1;
