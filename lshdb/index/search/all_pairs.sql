-- name: candidates
-- On Citus the bands are distributed by hash, so each worker joins its own.
SELECT DISTINCT a.sketch, b.sketch
FROM lshdb.bands a JOIN lshdb.bands b ON b.hash = a.hash AND b.sketch > a.sketch
WHERE a.hash BETWEEN %(low)s AND %(high)s AND a.sketch >= %(first)s AND b.sketch <= %(last)s;
