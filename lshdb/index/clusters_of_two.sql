-- name: listing
SELECT name, partner, similarity FROM lshdb.components
WHERE id BETWEEN %(first)s AND %(last)s AND partner IS NOT NULL AND similarity >= %(threshold)s
    -- Inside CASE this is no join, and the planner may hash the verdicts though hash joins are off.
    AND CASE WHEN %(has_verdicts)s AND EXISTS (
        SELECT FROM lshdb.verdicts v
        WHERE v.id_a = least(name, partner) AND v.id_b = greatest(name, partner) AND v.verdict = 'different' AND v.collection || '' = %(name)s
    ) THEN false ELSE true END
ORDER BY id;

-- name: among
SELECT id, name, partner, similarity FROM lshdb.components WHERE id = ANY (%(ids)s) AND partner IS NOT NULL;
