-- name: create
INSERT INTO lshdb.follows (
    source, source_schema, source_name, id_field, text_fields, metadata_fields, conditions, filter_fields, text_paths
) VALUES (
    %(table)s::text::regclass, (parse_ident(%(table)s))[1], (parse_ident(%(table)s))[2],
    %(id_field)s, %(text_fields)s, %(metadata_fields)s, %(conditions)s, %(filter_fields)s, %(text_paths)s
)
RETURNING id;

-- name: assign
UPDATE lshdb.generations SET follow = %(follow)s WHERE id = %(generation)s;

-- name: set_store_text
UPDATE lshdb.generations SET store_text = %(store_text)s WHERE id = %(generation)s;

-- name: layout
SELECT layout FROM lshdb.follows WHERE id = %(follow)s;

-- name: note_layout
UPDATE lshdb.follows SET source = %(table)s::regclass, layout = %(layout)s WHERE id = %(follow)s;

-- name: has_function
SELECT to_regproc(%(function)s) IS NOT NULL;

-- name: body
DECLARE
    keys text[] := ARRAY[NULL];
BEGIN
    IF TG_LEVEL = 'ROW' THEN
        BEGIN
            keys := array_remove(ARRAY[OLD.{key}::text, nullif(NEW.{key}::text COLLATE "C", OLD.{key}::text)], NULL);
        EXCEPTION WHEN OTHERS THEN
            -- The column was renamed, dropped or retyped. The write goes on, and the follower reports it.
            keys := ARRAY[NULL];
        END;
    END IF;
    INSERT INTO lshdb.follow_queue (follow, key) SELECT {follow}, unnest(keys);
    -- A transaction that has notified cannot be prepared. There the follower's polling must do.
    IF current_setting('max_prepared_transactions') = '0' THEN
        PERFORM pg_notify({channel}, '');
    END IF;
    RETURN NULL;
END;

-- name: function
CREATE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp {formats} AS {body};
COMMENT ON FUNCTION {function} IS 'Internal: queues the changed keys of a followed table.';
REVOKE ALL ON FUNCTION {function} FROM PUBLIC;

-- name: triggers
CREATE TRIGGER {trigger} AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {function}();
CREATE OR REPLACE TRIGGER {truncate_trigger} AFTER TRUNCATE ON {table} EXECUTE FUNCTION {function}();

-- name: fire_always
-- Also under session_replication_role = replica, as logical replication and many bulk loaders write.
ALTER TABLE ONLY {table} ENABLE ALWAYS TRIGGER {trigger};

-- name: drop_function
-- This takes its triggers along, and needs no right on their tables.
DROP FUNCTION IF EXISTS {function} CASCADE;

-- name: forget
UPDATE lshdb.generations SET follow = NULL WHERE follow = %(follow)s;
DELETE FROM lshdb.follow_queue WHERE follow = %(follow)s;
DELETE FROM lshdb.follows WHERE id = %(follow)s;
