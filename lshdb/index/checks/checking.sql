-- name: generations
SELECT id FROM lshdb.generations;

-- name: runs
SELECT id FROM lshdb.runs;

-- name: owners_used
SELECT DISTINCT {owner} FROM lshdb.{table};

-- name: misplaced_hash
greatest(key, ~key) >> 48 <> (place >> 40) & 32767

-- name: strays
{action} FROM lshdb.{table} WHERE {owner} = ANY (%(unknown)s) OR {misplaced};

-- name: take_misplaced
WITH taken AS (
    DELETE FROM lshdb.records WHERE generation = %(generation)s AND sketch NOT BETWEEN %(first)s AND %(last)s RETURNING *
)
SELECT to_jsonb(taken)::text FROM taken;

-- name: put_back
INSERT INTO lshdb.records
SELECT * FROM jsonb_populate_record(NULL::lshdb.records, %(row)s::jsonb || jsonb_build_object('sketch', %(last)s::bigint));

-- name: reach_intarray
SELECT lshdb._overlap('{1}', '{1}');
