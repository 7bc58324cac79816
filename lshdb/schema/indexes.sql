-- name: valid
SELECT c.relname::text FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
WHERE c.relnamespace = 'lshdb'::regnamespace AND i.indisvalid;
