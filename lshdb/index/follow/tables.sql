-- name: table
SELECT format('%%s.%%I', relnamespace::regnamespace, relname), relkind::text FROM pg_class WHERE oid = to_regclass(%(table)s);

-- name: columns
SELECT attname::text, format_type(atttypid, -1) FROM pg_attribute
WHERE attrelid = %(table)s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum;

-- name: find
SELECT f.id, (
    SELECT format('%%I.%%I', n.nspname, c.relname) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.oid = coalesce((
        SELECT named.oid FROM pg_class named JOIN pg_namespace s ON s.oid = named.relnamespace
        WHERE s.nspname = f.source_schema::name AND named.relname = f.source_name::name AND named.relkind IN ('r', 'p')
    ), f.source)
), f.id_field, f.text_fields, f.metadata_fields, f.conditions, f.filter_fields, f.text_paths
FROM lshdb.follows f WHERE f.id = %(follow)s;

-- name: hides_rows
SELECT row_security_active(%(table)s::text);

-- name: is_readable
SELECT has_column_privilege('lshdb.follow_queue', 'key', 'SELECT') AND has_schema_privilege(c.relnamespace, 'USAGE')
    AND NOT row_security_active(c.oid) AND (
        SELECT bool_and(has_column_privilege(c.oid, attnum, 'SELECT')) FROM pg_attribute
        WHERE attrelid = c.oid AND attname = ANY (%(fields)s)
    )
FROM pg_class c
WHERE c.relname = (parse_ident(%(table)s))[2]::name AND c.relnamespace = quote_ident((parse_ident(%(table)s))[1])::regnamespace;

-- name: family
-- Rewriting or truncating a table gives it a new file, and disabling or enabling a trigger a new catalog row.
WITH RECURSIVE family (member, depth) AS (
    SELECT %(table)s::regclass::oid, 0
    UNION SELECT inhrelid, depth + 1 FROM pg_inherits JOIN family ON inhparent = member
)
SELECT format('%%s.%%I', c.relnamespace::regnamespace, c.relname), c.relispartition AND depth > 0,
       pg_has_role(c.relowner, 'USAGE'),
       -- A foreign table can change without any trigger of this database.
       CASE WHEN c.relkind = 'f' THEN 'D' ELSE t.tgenabled::text END,
       concat_ws(' ', c.oid, c.relfilenode, t.xmin, (
           SELECT string_agg(concat_ws(':', attnum, atttypid, (
               SELECT string_agg(enumlabel, ',' ORDER BY e.oid) FROM pg_enum e JOIN pg_type y ON y.oid = atttypid
               WHERE e.enumtypid IN (y.oid, y.typelem, y.typbasetype)
           )), ' ' ORDER BY attname) FROM pg_attribute
           WHERE attrelid = c.oid AND attname = ANY (%(fields)s)
       ))
FROM family JOIN pg_class c ON c.oid = member LEFT JOIN pg_trigger t ON t.tgrelid = c.oid AND t.tgname = %(trigger)s
ORDER BY depth, c.oid;

-- name: passing
(
    SELECT {columns} FROM {table}
    WHERE lshdb._meets((SELECT to_jsonb(lshdb_row.*) FROM (SELECT {filtered}) AS lshdb_row), 'epoch', 'epoch', {conditions}::jsonb)
)

-- name: any_row
SELECT true FROM {table} t LIMIT 1;

-- name: filtered
SELECT to_jsonb(lshdb_row.*) AS metadata FROM (SELECT {columns} FROM {table} t) AS lshdb_row;
