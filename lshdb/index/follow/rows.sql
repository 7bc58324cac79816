-- name: read
-- As JSON, every column type arrives in a form that needs no adapter.
SELECT t.{key}::text, {size}, CASE WHEN {size} <= %(most)s THEN jsonb_build_array({columns})::text END
FROM {table} t WHERE t.{key} = ANY (%(keys)s::{type}[])
ORDER BY t.{key}, t.{key}::text COLLATE "C";
