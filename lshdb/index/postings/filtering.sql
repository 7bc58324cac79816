-- name: newer
SELECT array_send(signature), coalesce(lshdb.set_hash(shingles, weights), 0), coalesce(scope, 0)
FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s;
