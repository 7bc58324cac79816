-- name: sizes
SELECT count(*) FILTER (WHERE size = 2), coalesce(sum(size - 1) FILTER (WHERE size > 2), 0)::bigint
FROM lshdb.components WHERE id BETWEEN %(first)s AND %(last)s;

-- name: larger
SELECT id, size FROM (
    SELECT id, size, row_number() OVER (ORDER BY size, id) AS place FROM lshdb.components
    WHERE id BETWEEN %(first)s AND %(last)s AND size > 2
) AS ranked
WHERE (place - 1) %% %(step)s = 0;
