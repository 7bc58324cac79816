-- name: drop
SELECT array_send(gone), packed FROM lshdb.drop_sketches(%(generation)s, %(rows)s, %(packed_serial)s, %(ids)s);
