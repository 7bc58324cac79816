-- name: request_resync
INSERT INTO lshdb.follow_queue (follow, key) VALUES (%(follow)s, NULL);

-- name: resync_waits
SELECT true FROM lshdb.follow_queue WHERE follow = %(follow)s AND key IS NULL LIMIT 1;

-- name: backlog
SELECT coalesce((SELECT source::text FROM pg_class WHERE oid = source), 'a dropped table'),
       (SELECT count(*) FROM lshdb.follow_queue WHERE follow = %(follow)s) FROM lshdb.follows WHERE id = %(follow)s;

-- name: waiting
SELECT id FROM lshdb.follow_queue WHERE follow = %(follow)s ORDER BY id OFFSET %(skipped)s LIMIT 1;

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

-- name: keyless
SELECT count(*) FROM {table} t WHERE t.{key} IS NULL;

-- name: settled_keys
SELECT DISTINCT t.{key}::text COLLATE "C" FROM {table} t
WHERE t.{key} IS NOT NULL AND NOT EXISTS (
    SELECT FROM lshdb.follow_queue q WHERE q.follow = %(follow)s AND q.key = t.{key}::text COLLATE "C"
);

-- name: without_a_row
-- Materialised, so that Citus brings the ids to the table.
WITH stored AS MATERIALIZED (SELECT id FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s)
SELECT r.id FROM stored r
WHERE NOT EXISTS (SELECT FROM {table} t WHERE t.{key}::text COLLATE "C" = r.id)
    AND NOT EXISTS (SELECT FROM lshdb.follow_queue q WHERE q.follow = %(follow)s AND q.key COLLATE "C" = r.id);

-- name: cast_keys
SELECT count(key::{type}) FROM lshdb.follow_queue WHERE follow = %(follow)s;

-- name: report
UPDATE lshdb.follows SET seen_at = clock_timestamp(), is_running = coalesce(%(is_running)s, is_running)
WHERE id = (SELECT follow FROM lshdb.generations WHERE collection = %(name)s AND state = 'live');
