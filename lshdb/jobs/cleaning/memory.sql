-- name: outputs
SELECT path, source_digest, keep, kept FROM lshdb.outputs WHERE collection = %(collection)s AND path = ANY (%(paths)s);

-- name: note_outputs
INSERT INTO lshdb.outputs (collection, path, source_digest, keep, kept)
SELECT %(collection)s, path, source_digest, %(keep)s, decode(kept, 'hex')
FROM unnest(%(paths)s::text[], %(digests)s::text[], %(kept)s::text[]) AS written (path, source_digest, kept)
ON CONFLICT (collection, path) DO UPDATE
SET source_digest = excluded.source_digest, keep = excluded.keep, kept = excluded.kept;

-- name: forget_outputs
DELETE FROM lshdb.outputs WHERE collection = %(collection)s AND path = ANY (%(paths)s);

-- name: ids
-- The next ids of one batch. A semicolon is the character after the colon.
SELECT id FROM lshdb.records
WHERE id > %(after)s AND id < %(batch)s || ';' AND generation = %(generation)s
    AND substr(id, length(%(batch)s) + 2) ~ '^[0-9]+$'
ORDER BY id LIMIT %(most)s;

-- name: oldest
SELECT s.id, d.id
FROM lshdb.sketches s, LATERAL (
    SELECT r.id FROM lshdb.records r
    WHERE r.sketch = s.id AND NOT (regexp_replace(r.id, ':[0-9]+$', '') = ANY (%(own)s))
    ORDER BY r.ordinal LIMIT 1
) AS d
WHERE s.id = ANY (%(ids)s);

-- name: own_ids
SELECT id, metadata ->> %(field)s FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;
