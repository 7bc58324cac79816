-- name: announce
UPDATE lshdb.generations SET successor = %(successor)s WHERE id = %(id)s;

-- name: abandon
WITH released AS (UPDATE lshdb.generations SET successor = NULL WHERE id = %(id)s AND state = 'live' RETURNING collection)
UPDATE lshdb.generations SET state = 'retired'
WHERE state = 'building' AND collection = (SELECT collection FROM released);

-- name: dequeue
DELETE FROM lshdb.rebuild_queue
WHERE generation = %(generation)s
    AND key = ANY (ARRAY(SELECT key FROM lshdb.rebuild_queue WHERE generation = %(generation)s LIMIT %(most)s))
RETURNING key;

-- name: step_down
UPDATE lshdb.generations SET state = 'retired', successor = NULL
WHERE id = %(id)s AND state = 'live' AND successor = %(successor)s;

-- name: take_over
UPDATE lshdb.generations new
SET state = 'live', follow = old.follow, next_ordinal = old.next_ordinal, created_at = old.created_at
FROM lshdb.generations old
WHERE new.id = %(id)s AND old.id = %(old)s;
