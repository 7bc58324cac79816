-- name: has_any
SELECT true FROM lshdb.verdicts WHERE collection = %(name)s LIMIT 1;

-- name: on
SELECT id, other, digest, verdict FROM lshdb._verdicts_on(%(name)s, %(ids)s);

-- name: different
SELECT array_agg(id_a), array_agg(id_b) FROM lshdb.verdicts WHERE collection = %(name)s AND verdict = 'different' HAVING count(*) > 0;

-- name: lapse
SELECT lshdb._lapse_verdicts(%(name)s, id, ARRAY[decode(first, 'hex'), decode(second, 'hex')])
FROM unnest(%(ids)s, %(firsts)s, %(seconds)s) AS written (id, first, second);

-- name: store
SELECT unknown, withdrawn_firsts, withdrawn_seconds
FROM lshdb._review(%(name)s, %(firsts)s, %(seconds)s, array_replace(%(verdicts)s, '', NULL));

-- name: page
SELECT pair::text, id_a, id_b FROM lshdb.verdicts WHERE collection = %(name)s AND pair > %(after)s::uuid ORDER BY pair LIMIT 10000;

-- name: stored
SELECT id FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;

-- name: forget
DELETE FROM lshdb.verdicts WHERE collection = %(name)s AND pair = ANY (%(pairs)s::uuid[]);
