-- name: write
SELECT * FROM lshdb.write(
    $1, $4, ROW(NULL, NULL, NULL, NULL, $2::integer, {2}, {3}, {0}::text, {4}, {5}, {6})::lshdb.records, {7},
    ROW(NULL, {8}, {9}, {10}, {11}, {12}, {13}, {14})::lshdb.sketches, {1}, {15}, $3
);

-- name: erase
SELECT * FROM lshdb.erase($1, $4, $2, {0}, $3);

-- name: several
SELECT * FROM ({writes}) AS results WHERE (SELECT lshdb.lock_ahead($1, $4, $2, ARRAY[{ids}], '{{}}'::bigint[]{hashes}));

-- name: amend
SELECT * FROM lshdb.amend($1, $4, $2, {0}, {1})
-- No batch can stand in for it, so its effort has no limit.
WHERE $3::text IS NOT NULL;
