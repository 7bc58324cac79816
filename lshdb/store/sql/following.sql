-- name: table
SELECT format('%%s.%%I', relnamespace::regnamespace, relname), relkind::text FROM pg_class WHERE oid = to_regclass(%(table)s);

-- name: columns
SELECT attname::text, format_type(atttypid, -1) FROM pg_attribute
WHERE attrelid = %(table)s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;

-- name: family
WITH RECURSIVE family (member) AS (
    SELECT %(table)s::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = member
)
SELECT member::regclass::text, relispartition AND member <> %(table)s::regclass FROM family JOIN pg_class ON oid = member;

-- name: find
SELECT f.id, (SELECT format('%%s.%%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = f.source),
       f.id_field, f.text_fields, f.metadata_fields
FROM lshdb.follows f WHERE f.id = %(follow)s;

-- name: has_trigger
SELECT true FROM pg_trigger WHERE tgrelid = %(table)s::regclass AND tgname = %(trigger)s AND tgenabled <> 'D';

-- name: create
INSERT INTO lshdb.follows (source, id_field, text_fields, metadata_fields)
VALUES (%(table)s::regclass, %(id_field)s, %(text_fields)s, %(metadata_fields)s)
RETURNING id;

-- name: assign
UPDATE lshdb.generations SET follow = %(follow)s WHERE id = %(generation)s;

-- name: trigger_body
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

-- name: trigger
CREATE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp {formats} AS {body};
COMMENT ON FUNCTION {function} IS 'Internal: queues the changed keys of a followed table.';
REVOKE ALL ON FUNCTION {function} FROM PUBLIC;

-- name: row_trigger
CREATE TRIGGER {trigger} AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION {function}();

-- name: truncate_trigger
CREATE TRIGGER {truncate_trigger} AFTER TRUNCATE ON {table} EXECUTE FUNCTION {function}();

-- name: drop_trigger
-- Dropping the function takes its triggers along, and needs no right on their table.
DROP FUNCTION IF EXISTS {function} CASCADE;

-- name: forget
UPDATE lshdb.generations SET follow = NULL WHERE follow = %(follow)s;
DELETE FROM lshdb.follow_queue WHERE follow = %(follow)s;
DELETE FROM lshdb.follows WHERE id = %(follow)s;

-- name: request_resync
INSERT INTO lshdb.follow_queue (follow, key) VALUES (%(follow)s, NULL);

-- name: backlog
SELECT coalesce((SELECT source::text FROM pg_class WHERE oid = source), 'a dropped table'),
       (SELECT count(*) FROM lshdb.follow_queue WHERE follow = %(follow)s) FROM lshdb.follows WHERE id = %(follow)s;

-- name: waiting
SELECT id FROM lshdb.follow_queue WHERE follow = %(follow)s ORDER BY id LIMIT 1;

-- name: dequeue
WITH taken AS (
    DELETE FROM lshdb.follow_queue
    WHERE follow = %(follow)s
        AND id = ANY (ARRAY(SELECT id FROM lshdb.follow_queue WHERE follow = %(follow)s ORDER BY id LIMIT %(most)s))
    RETURNING id, key
)
SELECT key FROM taken ORDER BY id;

-- name: clear
DELETE FROM lshdb.follow_queue WHERE follow = %(follow)s;

-- name: enqueue_table
INSERT INTO lshdb.follow_queue (follow, key)
SELECT %(follow)s, t.{key}::text FROM {table} t WHERE t.{key} IS NOT NULL ORDER BY t.{key};

-- name: foreign
-- Materialised, so that Citus brings the ids to the table.
WITH stored AS MATERIALIZED (SELECT id FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s)
SELECT r.id FROM stored r WHERE NOT EXISTS (SELECT FROM {table} t WHERE t.{key}::text COLLATE "C" = r.id);

-- name: read
-- As JSON, every column type arrives in a form that needs no adapter.
SELECT t.{key}::text, jsonb_build_array({columns})::text FROM {table} t
WHERE t.{key} = ANY (%(keys)s::{type}[]) ORDER BY t.{key}, 2;

-- name: set_store_text
UPDATE lshdb.generations SET store_text = %(store_text)s WHERE id = %(generation)s;
