-- name: clusters
SELECT count(*), coalesce(sum(size), 0)::bigint, coalesce(max(size), 0) FROM lshdb.components
WHERE id BETWEEN %(first)s AND %(last)s;

-- name: blank
SELECT count(*) FROM lshdb.records WHERE sketch = %(first)s;

-- name: cluster_sizes
SELECT size, count(*) FROM lshdb.components WHERE id BETWEEN %(first)s AND %(last)s GROUP BY size;

-- name: largest_clusters
SELECT id, size FROM lshdb.components WHERE id BETWEEN %(first)s AND %(last)s ORDER BY size DESC, oldest LIMIT %(most)s;

-- name: sample
SELECT id, pg_column_size(shingles) FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s
ORDER BY coalesce(uuid_send(digest), int8send(hash_array_extended(shingles, 0))) LIMIT %(most)s;

-- name: advice
SELECT advice FROM lshdb.health WHERE collection = %(name)s;
