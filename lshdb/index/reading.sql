-- name: records
SELECT id, text, data, metadata::text, sketch, ordinal, size, uuid_send(digest),
       timestamptz_send(added_at), timestamptz_send(updated_at)
FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;

-- name: cost
-- The text's length is known without reading it. Compressed metadata must be read, or it could count a hundredth of its size.
greatest(size::bigint * %(cost)s, octet_length(text))
    + CASE WHEN pg_column_compression(metadata) IS NULL THEN pg_column_size(metadata) ELSE octet_length(metadata::text) END

-- name: costs
SELECT id, sketch, {cost} FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;

-- name: listing
SELECT id, sketch, {cost} FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s AND {passes} ORDER BY ordinal;

-- name: ids
SELECT id FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s AND {passes};

-- name: sets
SELECT id, CASE WHEN pg_column_size(shingles) <= %(most)s THEN array_send(shingles) END, array_send(confirm), scope, array_send(weights)
FROM lshdb.sketches WHERE id = ANY (%(ids)s);

-- name: slice
SELECT array_send(shingles[%(start)s:%(end)s]) FROM lshdb.sketches WHERE id = %(id)s;

-- name: sketches
SELECT id, pg_column_size(shingles) FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s ORDER BY id;

-- name: sketches_of
SELECT id, sketch FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s ORDER BY ordinal;

-- name: digests
SELECT id, uuid_send(digest) FROM lshdb.sketches WHERE id = ANY (%(ids)s);

-- name: fingerprints
SELECT id, array_send(fingerprints) FROM lshdb.sketches WHERE id = ANY (%(ids)s);

-- name: count
SELECT count(*) FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s AND {passes};

-- name: documents
-- A row of NULLs says that the generation is live.
{records}
UNION ALL
SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL FROM lshdb.generations
WHERE id = %(generation)s AND token = %(token)s AND state = 'live';
