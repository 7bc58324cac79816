-- name: delete
DELETE FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s
RETURNING id, sketch, ordinal, timestamptz_send(added_at);

-- name: tell_rebuild
SELECT lshdb.tell_rebuild(%(generation)s, %(ids)s);
