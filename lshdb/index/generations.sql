-- name: find
SELECT {columns}, (SELECT version_num::text FROM lshdb.alembic_version) FROM lshdb.generations
WHERE state = %(state)s AND (%(name)s::text IS NULL OR collection = %(name)s)
ORDER BY collection;

-- name: create
INSERT INTO lshdb.generations (
    collection, state, threshold, unit, shingle_size, bands, rows, min_words, store_text,
    ignore, template, language, word_rules, rules
) VALUES (
    %(name)s, %(state)s, %(threshold)s, %(unit)s, %(shingle_size)s, %(bands)s, %(rows)s, %(min_words)s, %(store_text)s,
    %(ignore)s, %(template)s, %(language)s, %(word_rules)s, %(rules)s::jsonb
)
ON CONFLICT (collection) WHERE state = 'live' DO NOTHING
RETURNING {columns};

-- name: lock
-- An update, not a lock statement: under REPEATABLE READ it fails rather than letting a stale snapshot write.
UPDATE lshdb.generations SET version = version + 1, writer_revision = %(revision)s
WHERE (%(building)s::integer IS NULL AND state = 'live' AND collection = %(name)s)
    OR (id = %(building)s AND state = 'building')
RETURNING {columns}, next_serial, next_ordinal, timestamptz_send(now());

-- name: count
UPDATE lshdb.generations SET documents = %(documents)s, next_serial = %(serial)s, next_ordinal = %(ordinal)s
WHERE id = %(id)s;

-- name: retire
UPDATE lshdb.generations SET state = 'retired'
WHERE id = %(id)s OR id = (SELECT successor FROM lshdb.generations WHERE id = %(id)s);

-- name: forget
DELETE FROM lshdb.generations WHERE id = %(id)s AND state = 'retired';

-- name: purge
DELETE FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.bands WHERE hash BETWEEN %(low)s AND %(high)s AND sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.fingerprints WHERE hash BETWEEN %(low)s AND %(high)s AND sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.crowds WHERE hash BETWEEN %(low)s AND %(high)s AND generation = %(id)s;
DELETE FROM lshdb.components WHERE id BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.members WHERE sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.links WHERE sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.rebuild_queue WHERE generation = %(id)s;
