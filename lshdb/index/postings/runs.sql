-- name: live
SELECT id, kind, base, span, postings, shift, width, filter_words, token FROM lshdb.runs
WHERE generation = %(generation)s AND state = 'live' ORDER BY base;

-- name: next_id
SELECT nextval('lshdb.run_ids');

-- name: insert
-- One that is not live yet is left alone for a while, so that its writer can still bring it into use.
INSERT INTO lshdb.runs (id, generation, kind, base, span, postings, shift, width, filter_words, token, hottest, state, expires_at)
VALUES (
    %(id)s, %(generation)s, %(kind)s, %(base)s, %(span)s, %(postings)s, %(shift)s, %(width)s, %(filter_words)s,
    %(token)s, %(hottest)s, %(state)s,
    CASE WHEN %(state)s = 'waiting' THEN clock_timestamp() + interval '1 minute' END
);

-- name: rows
SELECT slot, array_send(entries) FROM lshdb.postings WHERE slot = ANY (%(slots)s);

-- name: delete
DELETE FROM lshdb.postings WHERE slot BETWEEN %(first)s AND %(last)s;
