-- name: write
SELECT * FROM lshdb._write(
    revision => $1,
    token => $4,
    new => lshdb._new_record(
        generation => $2, id => {0}::text, size => {2}, digest => {3}, metadata => {4}, text => {5}, data => {6}
    ),
    content_digest => {7},
    own => lshdb._new_sketch(
        digest => {8}, signature => {9}, confirm => {10}, shingles => {11}, fingerprints => {12}, scope => {13}, weights => {14}
    ),
    hashes => {1},
    originals => {15},
    effort => $3
);

-- name: erase
SELECT * FROM lshdb._erase($1, $4, $2, {0}, $3);

-- name: several
SELECT * FROM ({writes}) AS results WHERE (SELECT lshdb._lock_ahead($1, $4, $2, ARRAY[{ids}], '{{}}'::bigint[]{hashes}));

-- name: amend
SELECT * FROM lshdb._amend($1, $4, $2, {0}, {1})
-- No batch can stand in for it, so its effort has no limit.
WHERE $3::text IS NOT NULL;
