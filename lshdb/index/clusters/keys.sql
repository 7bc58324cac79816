-- name: pass_keys
SELECT lshdb._pass_keys(ROW(NULL, %(sketches)s, %(keys)s, %(last_drawn)s)::lshdb.remnants);
