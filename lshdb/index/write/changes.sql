-- name: digests
SELECT id, uuid_send(digest) FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;

-- name: same_metadata
SELECT id FROM (
    SELECT id, metadata::text FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s
    INTERSECT
    SELECT id COLLATE "C", metadata::jsonb::text FROM unnest(%(ids)s, %(metadata)s) AS given (id, metadata)
) AS same;
