-- name: hashes
SELECT hash FROM lshdb.crowds WHERE hash BETWEEN %(low)s AND %(high)s AND generation = %(generation)s;

-- name: find
SELECT hash, delegate, outsiders FROM lshdb.crowds WHERE hash = ANY (%(hashes)s) AND generation = %(generation)s;

-- name: save
INSERT INTO lshdb.crowds (hash, generation, delegate, outsiders)
VALUES (%(hash)s, %(generation)s, %(delegate)s, %(outsiders)s)
ON CONFLICT (hash, generation) DO UPDATE SET delegate = excluded.delegate, outsiders = excluded.outsiders;
