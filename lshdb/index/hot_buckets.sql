-- name: hashes
SELECT hash FROM lshdb.hot_buckets WHERE hash BETWEEN %(low)s AND %(high)s AND generation = %(generation)s;

-- name: find
SELECT hash, representative, exceptions FROM lshdb.hot_buckets WHERE hash = ANY (%(hashes)s) AND generation = %(generation)s;

-- name: save
INSERT INTO lshdb.hot_buckets (hash, generation, representative, exceptions)
VALUES (%(hash)s, %(generation)s, %(representative)s, %(exceptions)s)
ON CONFLICT (hash, generation) DO UPDATE SET representative = excluded.representative, exceptions = excluded.exceptions;
