-- name: file
SELECT pg_relation_filenode(%(table)s::regclass);

-- name: transactions
-- Those of this database that hold a snapshot, or a lock on one of lshdb's tables. Autovacuum gives way by itself.
SELECT DISTINCT l.virtualtransaction FROM pg_locks l JOIN pg_stat_activity a USING (pid)
WHERE a.datname = current_database() AND l.pid <> pg_backend_pid() AND a.usesysid IS NOT NULL AND (
    a.backend_xmin IS NOT NULL OR l.relation IN (SELECT oid FROM pg_class WHERE relnamespace = 'lshdb'::regnamespace)
);

-- name: pages
SELECT pg_relation_size(%(table)s::regclass) / current_setting('block_size')::integer;

-- name: free_in_postings
-- A posting takes eight bytes, and about nine with its share of its row. A band's longer row and filter make it eleven.
SELECT pg_relation_size('lshdb.postings') - (SELECT coalesce(sum(postings * CASE kind WHEN 0 THEN 11 ELSE 9 END), 0)::bigint FROM lshdb.runs),
       (SELECT sum(pg_total_relation_size(name::regclass))::bigint FROM unnest(%(tables)s) AS name);

-- name: writes
-- A small write moves the first on, and any other the second.
SELECT (SELECT last_value FROM lshdb.write_sequence), (SELECT sum(version) FROM lshdb.generations);

-- name: stop_writers
LOCK TABLE lshdb.generations IN EXCLUSIVE MODE;

-- name: move
-- Whether any row found no room before the pages that it left.
WITH gone AS (DELETE FROM {table} WHERE ctid >= %(start)s::tid AND ctid < %(end)s::tid RETURNING *),
     moved AS (INSERT INTO {table} SELECT * FROM gone RETURNING ctid)
SELECT bool_or(ctid >= %(start)s::tid) FROM moved;

-- name: unfinished_indexes
-- What an interrupted REINDEX CONCURRENTLY leaves behind.
SELECT c.relname::text FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
WHERE c.relnamespace = 'lshdb'::regnamespace AND NOT i.indisvalid AND c.relname ~ '_cc(new|old)[0-9]*$'
    AND NOT EXISTS (SELECT FROM pg_stat_progress_create_index p WHERE p.relid = i.indrelid);

-- name: bloated_indexes
-- Against an index grown by random inserts: 12 bytes an entry beside its padded key, in pages 70 per cent full.
SELECT c.relname::text
FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_class t ON t.oid = i.indrelid
WHERE c.relnamespace = 'lshdb'::regnamespace AND i.indisvalid AND pg_relation_size(c.oid) > 32768 + %(factor)s / 0.7 * t.reltuples * (
    SELECT 12 + 8 * ceil(coalesce(sum(s.avg_width), 0) / 8.0)
    FROM pg_attribute a JOIN pg_stats s ON s.schemaname = 'lshdb' AND s.tablename = t.relname AND s.attname = a.attname
    WHERE a.attrelid = t.oid AND a.attnum = ANY (i.indkey)
);

-- name: deadlock_seconds
SELECT date_part('epoch', current_setting('deadlock_timeout')::interval);
