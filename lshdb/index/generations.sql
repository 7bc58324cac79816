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
WHERE (%(given)s::integer IS NULL AND state = 'live' AND collection = %(name)s)
    OR (id = %(given)s AND state <> 'retired')
RETURNING {columns}, timestamptz_send(now()), timestamptz_send(pg_postmaster_start_time());

-- name: count
UPDATE lshdb.generations SET documents = %(documents)s, next_serial = %(next_serial)s, next_ordinal = %(next_ordinal)s,
    sketches = %(sketches)s, packed_serial = %(packed_serial)s, loose = %(loose)s, removed = %(removed)s
WHERE id = %(id)s;

-- name: retire
UPDATE lshdb.generations SET state = 'retired'
WHERE id = %(id)s OR id = (SELECT successor FROM lshdb.generations WHERE id = %(id)s);
