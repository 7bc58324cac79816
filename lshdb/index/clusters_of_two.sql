-- name: listing
SELECT name, partner, similarity FROM lshdb.components
WHERE id BETWEEN %(first)s AND %(last)s AND partner IS NOT NULL AND similarity >= %(threshold)s
ORDER BY id;

-- name: among
SELECT id, name, partner, similarity FROM lshdb.components WHERE id = ANY (%(ids)s) AND partner IS NOT NULL;
