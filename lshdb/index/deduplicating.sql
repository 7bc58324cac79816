-- name: drops_one
size = 2 AND NOT (%(has_verdicts)s AND EXISTS (SELECT FROM lshdb._verdicts_on(%(name)s, ARRAY[name]) WHERE verdict = 'different'))

-- name: sizes
SELECT count(*) FILTER (WHERE drops_one), coalesce(sum(size - 1) FILTER (WHERE NOT drops_one), 0)::bigint
FROM (SELECT size, {drops_one} AS drops_one FROM lshdb.components WHERE id BETWEEN %(first)s AND %(last)s OFFSET 0) AS clusters;

-- name: larger
SELECT id, size FROM (
    SELECT id, size, row_number() OVER (ORDER BY size, id) AS place FROM lshdb.components
    WHERE id BETWEEN %(first)s AND %(last)s AND NOT ({drops_one})
) AS ranked
WHERE (place - 1) %% %(step)s = 0;
