-- name: awaits_swap
SELECT true FROM lshdb.runs WHERE generation = %(generation)s AND state = 'waiting' AND expires_at > clock_timestamp();

-- name: claim
SELECT id FROM lshdb.runs WHERE id = ANY (%(ids)s) AND state = 'live' FOR UPDATE SKIP LOCKED;

-- name: states
SELECT id, state FROM lshdb.runs WHERE id = ANY (%(ids)s) FOR UPDATE SKIP LOCKED;

-- name: bring_into_use
UPDATE lshdb.runs SET state = 'live', expires_at = NULL WHERE id = ANY (%(ids)s);

-- name: retire
UPDATE lshdb.runs SET state = 'retired', expires_at = clock_timestamp() + make_interval(secs => %(seconds)s) WHERE id = ANY (%(ids)s);

-- name: forget_removed
DELETE FROM lshdb.removed WHERE sketch = ANY (%(ids)s);

-- name: keep_vacuum_out
-- It moves rows while it holds this table, and a delete would miss a row in mid-move.
LOCK TABLE lshdb.generations IN ROW EXCLUSIVE MODE;

-- name: take_expired
DELETE FROM lshdb.runs WHERE id = ANY (ARRAY(
    SELECT id FROM lshdb.runs WHERE state <> 'live' AND (%(now)s OR expires_at <= clock_timestamp()) FOR UPDATE SKIP LOCKED
))
RETURNING id, postings;

-- name: vacuum
VACUUM (SKIP_LOCKED, TRUNCATE false) lshdb.postings, lshdb.pending_postings, lshdb.runs, lshdb.removed;
