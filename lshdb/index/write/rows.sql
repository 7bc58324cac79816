-- name: delete_records
DELETE FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s
RETURNING id, sketch, ordinal, timestamptz_send(added_at);

-- name: tell_rebuild
SELECT lshdb._tell_rebuild(%(generation)s, %(ids)s);

-- name: delete_unused_sketches
SELECT array_send(gone), flushed FROM lshdb._drop_sketches(%(generation)s, %(rows)s, %(flushed_serial)s, %(ids)s);
