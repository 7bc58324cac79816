-- name: find
SELECT {columns}, documents + (SELECT coalesce(sum(t.documents), 0)::bigint FROM lshdb.counter_deltas t WHERE t.generation = g.id),
       {more} (SELECT version_num::text FROM lshdb.alembic_version)
FROM lshdb.generations g
WHERE state = %(state)s AND (%(name)s::text IS NULL OR collection = %(name)s)
ORDER BY collection;

-- name: create
INSERT INTO lshdb.generations (
    collection, state, threshold, unit, shingle_size, bands, rows, min_words, store_text,
    ignore, template, language, word_rules, scope, weighted, containment, names, role, rules
) VALUES (
    %(name)s, %(state)s, %(threshold)s, %(unit)s, %(shingle_size)s, %(bands)s, %(rows)s, %(min_words)s, %(store_text)s,
    %(ignore)s, %(template)s, %(language)s, %(word_rules)s, %(scope)s, %(weighted)s, %(containment)s,
    %(names)s, %(role)s, %(rules)s::jsonb
)
ON CONFLICT (collection) WHERE state = 'live' DO NOTHING
RETURNING {columns}, documents;

-- name: epoch
timestamptz_send(pg_postmaster_start_time()) || oidsend('lshdb.runs'::regclass) || uuid_send(token)
    || (SELECT oidsend(oid) FROM pg_database WHERE datname = current_database())

-- name: lock
SELECT {columns}, timestamptz_send(now()), {epoch} FROM lshdb._lock_collection(%(name)s, %(given)s, %(revision)s);

-- name: is_free
SELECT true FROM lshdb.generations WHERE id = %(id)s FOR NO KEY UPDATE SKIP LOCKED;

-- name: count
UPDATE lshdb.generations SET documents = %(documents)s, next_serial = %(next_serial)s, next_ordinal = %(next_ordinal)s,
    sketches = %(sketches)s, flushed_serial = %(flushed_serial)s, pending = %(pending)s, removed = %(removed)s
WHERE id = %(id)s;

-- name: retire
UPDATE lshdb.generations SET state = 'retired'
WHERE id = %(id)s OR id = (SELECT successor FROM lshdb.generations WHERE id = %(id)s);

-- name: forget_outputs
DELETE FROM lshdb.outputs WHERE collection = %(name)s;

-- name: forget_verdicts
DELETE FROM lshdb.verdicts WHERE collection = %(name)s;

-- name: counters
SELECT g.next_serial + coalesce(max(t.write_number) - g.write_number, 0), g.next_ordinal + coalesce(max(t.write_number) - g.write_number, 0),
       g.sketches + coalesce(sum(t.sketches), 0)::bigint, g.pending + coalesce(sum(t.pending), 0)::bigint,
       g.removed + coalesce(sum(t.removed), 0)::bigint
FROM lshdb.generations g LEFT JOIN lshdb.counter_deltas t ON t.generation = g.id
WHERE g.id = %(id)s GROUP BY g.id;

-- name: failed_load
SELECT failed_load FROM lshdb.generations WHERE id = %(id)s;

-- name: note_failed_load
UPDATE lshdb.generations SET failed_load = %(note)s WHERE id = %(id)s;
