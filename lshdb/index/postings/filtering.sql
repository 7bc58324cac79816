-- name: newer
SELECT array_send(signature), uuid_send(digest) FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s;
