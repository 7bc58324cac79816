-- name: stored
SELECT id, sketch, ordinal FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;
