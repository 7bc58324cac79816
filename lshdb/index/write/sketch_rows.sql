-- name: drop
SELECT array_send(gone), flushed FROM lshdb._drop_sketches(%(generation)s, %(rows)s, %(flushed_serial)s, %(ids)s);
