-- name: dependents
-- Every object outside lshdb's schema that uses a function or a relation inside it, or a relation's row type. "object" is a view's
-- own id, and not its rule's. "replaceable_by" is the owner of a view or a function that only reads it.
SELECT DISTINCT d.classid, coalesce(r.ev_class, d.objid) AS object,
       CASE WHEN t.oid IS NULL THEN d.refclassid ELSE 'pg_class'::regclass END AS refclassid, coalesce(t.typrelid, d.refobjid) AS used,
       pg_describe_object(CASE WHEN r.oid IS NULL THEN d.classid ELSE 'pg_class'::regclass END, coalesce(r.ev_class, d.objid), 0) AS name,
       CASE WHEN t.oid IS NULL THEN coalesce(v.relowner, p.proowner) END AS replaceable_by
FROM pg_depend d
LEFT JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid AND r.rulename = '_RETURN'
LEFT JOIN pg_class v ON v.oid = r.ev_class AND v.relkind = 'v'
LEFT JOIN pg_proc p ON d.classid = 'pg_proc'::regclass AND p.oid = d.objid AND p.prosqlbody IS NOT NULL
LEFT JOIN pg_type t ON d.refclassid = 'pg_type'::regclass AND d.refobjid IN (t.oid, t.typarray) AND t.typrelid <> 0
    AND t.typnamespace = 'lshdb'::regnamespace
WHERE d.deptype = 'n' AND (d.refclassid IN ('pg_class'::regclass, 'pg_proc'::regclass) OR t.oid IS NOT NULL)
    AND (pg_identify_object(d.refclassid, d.refobjid, 0)).schema = 'lshdb'
    AND NOT EXISTS (SELECT FROM pg_depend e WHERE e.classid = d.refclassid AND e.objid = d.refobjid AND e.deptype = 'e')  -- intarray's
    AND (pg_identify_object(d.classid, d.objid, 0)).identity !~ '^lshdb[.]| (on|for) lshdb[.]'

-- name: obstacles
-- The tables are those that a revision drops. Of them only "bands" is public, and a view takes its place.
SELECT DISTINCT name, pg_describe_object(refclassid, used, 0), used = to_regclass('lshdb.bands'), pg_get_userbyid(replaceable_by)::text
FROM ({dependents}) AS dependents
WHERE CASE WHEN refclassid = 'pg_proc'::regclass THEN
    obj_description(used, 'pg_proc') LIKE 'Internal:%' AND obj_description(used, 'pg_proc') NOT LIKE '%an earlier release%'
        AND (SELECT prorettype <> 'trigger'::regtype FROM pg_proc WHERE oid = used)
WHEN used = (SELECT oid FROM pg_class WHERE oid = to_regclass('lshdb.bands') AND relkind = 'r') THEN
    pg_has_role(replaceable_by, 'USAGE') IS NOT TRUE
ELSE
    used IN (to_regclass('lshdb.fingerprints'), to_regclass('lshdb.rebuild_claims'))
END
ORDER BY 1, 2;

-- name: names
SELECT DISTINCT name FROM ({dependents}) AS dependents
WHERE refclassid <> 'pg_proc'::regclass OR (SELECT prorettype <> 'trigger'::regtype FROM pg_proc WHERE oid = used) ORDER BY 1;

-- name: forward_functions
-- A revision drops each of these functions, since it gains arguments. One that is in use is renamed first, and passes its calls on.
-- The statements that give its successor the same grants wait in a setting of the transaction, which "afterwards" runs.
DO $forward$
DECLARE
    afterwards text[] := '{}';
    old record;
    header text;
BEGIN
    FOR old IN
        SELECT p.oid::regprocedure::text AS signature, p.proname, p.pronargs, p.provolatile, p.proacl,
               format('lshdb.%s(%s, %s)', name, arguments, gained) AS successor,
               format('_%s_%s', p.proname, (SELECT version_num FROM lshdb.alembic_version)) AS new_name,
               pg_get_function_arguments(p.oid) AS arguments, pg_get_function_result(p.oid) AS result,
               p.oid IN (SELECT used FROM ({dependents}) AS dependents WHERE refclassid = 'pg_proc'::regclass) AS is_used
        FROM (VALUES
            ('search', 'text, text, float8', 'jsonb, bigint, text'),
            ('search', 'text, text[], float8', 'jsonb, bigint, text'),
            ('pairs', 'text, float8', 'text'),
            ('search', 'text, text, float8, jsonb', 'bigint, text'),
            ('search', 'text, text[], float8, jsonb', 'bigint, text'),
            ('add', 'text, anycompatible, text, jsonb, boolean', 'timestamptz'),
            ('add', 'text, anycompatible, text[], jsonb, boolean', 'timestamptz')
        ) AS changed (name, arguments, gained)
        JOIN pg_proc p ON p.oid = to_regprocedure(format('lshdb.%s(%s)', name, arguments))
    LOOP
        IF old.proacl IS NOT NULL THEN
            afterwards := afterwards || format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', old.successor) || ARRAY(
                SELECT format(
                    'GRANT EXECUTE ON FUNCTION %s TO %s %s', old.successor, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
                    CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END
                ) FROM aclexplode(old.proacl)
            );
        END IF;
        CONTINUE WHEN NOT old.is_used;
        header := format(
            '(%s) RETURNS %s %s', old.arguments, old.result, CASE WHEN old.provolatile = 'v' THEN 'VOLATILE' ELSE 'STABLE PARALLEL SAFE' END
        );
        EXECUTE format('COMMENT ON FUNCTION %s IS %L', old.signature, 'Internal: passes on the calls of what was made under an earlier release.');
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old.signature, old.new_name);
        EXECUTE format('CREATE FUNCTION lshdb.%I %s LANGUAGE plpgsql AS %L', old.proname, header, 'BEGIN END');  -- for the revision to drop
        EXECUTE format('CREATE OR REPLACE FUNCTION lshdb.%I %s LANGUAGE sql AS %L', old.new_name, header, format(
            'SELECT * FROM lshdb.%I(%s)', old.proname, (SELECT string_agg('$' || n, ', ') FROM generate_series(1, old.pronargs) AS n)
        ));
    END LOOP;
    PERFORM set_config('lshdb.afterwards', afterwards::text, true);
END $forward$;

-- name: let_go_of_bands
-- Revision 0002 makes a view in place of this table. Whatever reads it gets an empty body meanwhile, which keeps its own grants,
-- comments and dependents. The statements that put the bodies and the table's grants back wait in the same setting.
DO $bands$
DECLARE
    bands oid := (SELECT oid FROM pg_class WHERE oid = to_regclass('lshdb.bands') AND relkind = 'r');
    usual_path text := current_setting('search_path');
    afterwards text[];
    dependent record;
BEGIN
    PERFORM set_config('search_path', 'pg_catalog', true);  -- so that the definitions name every schema
    afterwards := current_setting('lshdb.afterwards')::text[] || ARRAY(
        SELECT format(
            'GRANT SELECT %s ON lshdb.bands TO %s %s', columns, coalesce(nullif(grantee, 0)::regrole::text, 'PUBLIC'),
            CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END
        )
        FROM (
            SELECT NULL, relacl FROM pg_class WHERE oid = bands
            UNION ALL SELECT format('(%I)', attname), attacl FROM pg_attribute WHERE attrelid = bands AND attnum > 0
        ) AS lists (columns, acl), aclexplode(acl)
        WHERE privilege_type = 'SELECT'
    );
    FOR dependent IN SELECT * FROM ({dependents}) AS dependents WHERE used = bands AND replaceable_by IS NOT NULL LOOP
        IF dependent.classid = 'pg_proc'::regclass THEN
            afterwards := afterwards || pg_get_functiondef(dependent.object);
            EXECUTE (
                SELECT format(
                    'CREATE OR REPLACE %s %s(%s) %s LANGUAGE plpgsql AS %L', CASE prokind WHEN 'p' THEN 'PROCEDURE' ELSE 'FUNCTION' END,
                    oid::regproc, pg_get_function_arguments(oid), 'RETURNS ' || pg_get_function_result(oid), 'BEGIN END'
                ) FROM pg_proc WHERE oid = dependent.object
            );
        ELSE
            afterwards := afterwards || (
                SELECT format(
                    'CREATE OR REPLACE VIEW %s %s AS %s', oid::regclass, 'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid)
                ) FROM pg_class WHERE oid = dependent.object
            );
            EXECUTE (
                SELECT format('CREATE OR REPLACE VIEW %s AS SELECT %s', dependent.object::regclass, string_agg(format(
                    'NULL::%s %s AS %I', format_type(atttypid, atttypmod), 'COLLATE ' || nullif(attcollation, 0)::regcollation, attname
                ), ', ' ORDER BY attnum)) FROM pg_attribute WHERE attrelid = dependent.object
            );
        END IF;
    END LOOP;
    PERFORM set_config('search_path', usual_path, true), set_config('lshdb.afterwards', afterwards::text, true);
END $bands$;

-- name: afterwards
DO $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY current_setting('lshdb.afterwards')::text[] LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- name: sessions
SELECT DISTINCT a.pid, a.usename::text, a.application_name FROM pg_locks l JOIN pg_stat_activity a USING (pid)
WHERE a.datname = current_database() AND l.pid <> pg_backend_pid() AND a.usesysid IS NOT NULL
    AND l.relation IN (SELECT oid FROM pg_class WHERE relnamespace = 'lshdb'::regnamespace)
ORDER BY 1;

-- name: public_grants
SELECT DISTINCT c.oid::regclass::text FROM pg_class c, aclexplode(c.relacl) a
WHERE c.relnamespace = 'lshdb'::regnamespace AND a.grantee = 0 ORDER BY 1;
