-- name: holding
SELECT id FROM lshdb.sketches
WHERE id = ANY (%(ids)s) AND CASE WHEN lshdb.overlap(shingles, %(all)s) >= %(fewest)s THEN {tests} END;

-- name: holds
lshdb.overlap(shingles, %(run_{0})s) = cardinality(%(run_{0})s)
