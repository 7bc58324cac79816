-- name: delete
DELETE FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s
RETURNING id, sketch, ordinal, timestamptz_send(added_at);

-- name: tell_rebuild
INSERT INTO lshdb.rebuild_queue (generation, key) SELECT %(generation)s, unnest(%(ids)s) ON CONFLICT DO NOTHING;
