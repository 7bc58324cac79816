-- name: read
-- As JSON, every column type arrives in a form that needs no adapter. A json value may be one that jsonb refuses.
SELECT t.{key}::text, {size}, CASE WHEN {size} <= %(most)s THEN json_build_array({columns})::text END
FROM {table} t WHERE t.{key} = ANY (%(keys)s::{type}[])
ORDER BY t.{key}, t.{key}::text COLLATE "C";
