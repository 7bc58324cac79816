-- name: forget
DELETE FROM lshdb.generations WHERE id = %(id)s AND state = 'retired';

-- name: forget_runs
DELETE FROM lshdb.runs WHERE generation = %(id)s RETURNING id;

-- name: purge
DELETE FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.sketches WHERE id BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.pending_postings WHERE key BETWEEN %(low)s AND %(high)s AND place BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.pending_postings
WHERE key BETWEEN ~%(high)s::bigint AND ~%(low)s::bigint AND place BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.removed WHERE sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.hot_buckets WHERE hash BETWEEN %(low)s AND %(high)s AND generation = %(id)s;
DELETE FROM lshdb.components WHERE id BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.members WHERE sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.links WHERE sketch BETWEEN %(first)s AND %(last)s;
DELETE FROM lshdb.rebuild_queue WHERE generation = %(id)s;
