-- name: delete
DELETE FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s
RETURNING id, sketch, ordinal, timestamptz_send(added_at);

-- name: tell_rebuild
SELECT lshdb._tell_rebuild(%(generation)s, %(ids)s);

-- name: has_unique_ids
SELECT indisunique AND indisvalid FROM pg_index WHERE indexrelid = to_regclass('lshdb.records_id');
