-- name: buckets
SELECT hash, sketch FROM lshdb.bands WHERE hash = ANY (%(hashes)s) AND sketch BETWEEN %(first)s AND %(last)s;

-- name: window
SELECT hash, array_send(array_agg(sketch)) FROM (
    SELECT hash, sketch FROM lshdb.bands
    WHERE hash = ANY (%(hashes)s) AND sketch BETWEEN %(first)s AND %(last)s
    LIMIT %(most)s
) AS found
GROUP BY hash;

-- name: size
SELECT count(*) FROM (SELECT hash FROM lshdb.bands WHERE hash = %(hash)s LIMIT %(most)s) AS few;

-- name: hashes
SELECT hash FROM lshdb.crowds WHERE hash BETWEEN %(low)s AND %(high)s AND generation = %(generation)s;

-- name: find
SELECT hash, delegate, outsiders FROM lshdb.crowds WHERE hash = ANY (%(hashes)s) AND generation = %(generation)s;

-- name: save
INSERT INTO lshdb.crowds (hash, generation, delegate, outsiders)
VALUES (%(hash)s, %(generation)s, %(delegate)s, %(outsiders)s)
ON CONFLICT (hash, generation) DO UPDATE SET delegate = excluded.delegate, outsiders = excluded.outsiders;

-- name: forget
DELETE FROM lshdb.crowds WHERE hash = %(hash)s AND generation = %(generation)s;
