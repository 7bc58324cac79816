-- name: digests
SELECT id, uuid_send(digest) FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;
