-- name: in_sequence
-- Citus needs this before a transaction changes both tables and functions.
DO $$ BEGIN IF to_regclass('pg_dist_node') IS NOT NULL THEN SET LOCAL citus.multi_shard_modify_mode = 'sequential'; END IF; END $$;

-- name: lock
LOCK TABLE lshdb.generations IN EXCLUSIVE MODE;
LOCK TABLE lshdb.records, lshdb.sketches, lshdb.members, lshdb.links, lshdb.postings, lshdb.pending_postings;

-- name: begin
SELECT create_distributed_table('lshdb.sketches', 'id', colocate_with => 'none', shard_count => %(shards)s::integer),
       truncate_local_data_after_distributing_table('lshdb.sketches');

-- name: reapply
-- Once sketches is distributed, this brings the rest of the schema into line with it.
DO $reapply$
DECLARE
    placement record;
    planned regprocedure;
BEGIN
    IF to_regclass('pg_dist_partition') IS NULL THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = 'lshdb.sketches'::regclass) THEN
        RETURN;
    END IF;
    -- A unique index would have to hold the distribution column. The write lock keeps ids unique.
    IF (SELECT indisunique FROM pg_index WHERE indexrelid = 'lshdb.records_id'::regclass) THEN
        ALTER TABLE lshdb.records REPLICA IDENTITY FULL;
        DROP INDEX lshdb.records_id;
        CREATE INDEX records_id ON lshdb.records (id, generation);
    END IF;
    -- A document lies beside its sketch and its membership, so the joins between them stay on one worker.
    FOR placement IN
        SELECT relation::regclass, by_column FROM (VALUES
            ('lshdb.records', 'sketch'), ('lshdb.members', 'sketch'), ('lshdb.links', 'sketch'),
            ('lshdb.postings', 'slot'), ('lshdb.pending_postings', 'key')
        ) AS wanted (relation, by_column)
        WHERE relation::regclass NOT IN (SELECT logicalrelid FROM pg_dist_partition)
    LOOP
        PERFORM create_distributed_table(placement.relation, placement.by_column, colocate_with => 'lshdb.sketches');
        PERFORM truncate_local_data_after_distributing_table(placement.relation);
    END LOOP;
    -- Citus chooses shards from the values of the parameters, so it cannot use a generic plan.
    FOR planned IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'lshdb'::regnamespace AND 'plan_cache_mode=force_generic_plan' = ANY (proconfig)
    LOOP
        EXECUTE format('ALTER FUNCTION %s RESET plan_cache_mode', planned);
    END LOOP;
    -- As in topologies.py: without it, the writers of different collections would wait for each other.
    ALTER FUNCTION lshdb._write SET citus.all_modifications_commutative = on;
    ALTER FUNCTION lshdb._erase SET citus.all_modifications_commutative = on;
    -- Not those that write, or that take or return a row of a table that the workers lack.
    PERFORM create_distributed_function(oid::regprocedure) FROM pg_proc
    WHERE pronamespace = 'lshdb'::regnamespace AND prorettype <> 'trigger'::regtype AND provolatile <> 'v'
        AND NOT ARRAY['lshdb.components', 'lshdb.generations']::regtype[]::oid[] && (proargtypes::oid[] || prorettype)
        AND oid NOT IN (SELECT objid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND deptype = 'e');
    -- Citus keeps this function from ordinary roles, and every writer needs it.
    CREATE OR REPLACE FUNCTION lshdb._recover() RETURNS integer
    LANGUAGE sql VOLATILE PARALLEL UNSAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    AS $$ SELECT recover_prepared_transactions() WHERE has_table_privilege(session_user, 'lshdb.generations', 'UPDATE') $$;
    COMMENT ON FUNCTION lshdb._recover IS 'Internal: finishes commits that a stopped worker left half done.';
    -- Workers end their row locks one after another, so a waiting writer could see half of a commit. Small writes
    -- therefore take turns, as batches do, and need no other lock.
    CREATE OR REPLACE FUNCTION lshdb._before_sharing(generation integer) RETURNS boolean
    LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
    BEGIN
        IF NOT lshdb._has_announced(generation) THEN
            PERFORM lshdb._pause_for_a_batch(generation);
            PERFORM lshdb._announce(generation);
            UPDATE lshdb.generations g SET write_number = g.write_number WHERE g.id = generation;
            WHILE EXISTS ({is_committing}) LOOP
            END LOOP;
            BEGIN
                PERFORM lshdb._recover();
                RAISE SQLSTATE 'LS003';  -- to give its lock up, which every writer needs
            EXCEPTION WHEN SQLSTATE 'LS003' THEN
            END;
        END IF;
        RETURN true;
    END $$;
    CREATE OR REPLACE FUNCTION lshdb._lock_keys(origin bigint, keys bigint[], sketch bigint, OUT taken integer)
    LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$ BEGIN taken := 0; END $$;
    CREATE OR REPLACE FUNCTION lshdb._delete_spent_locks(first_page bigint, pages integer) RETURNS void
    LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$ BEGIN END $$;
END $reapply$;
