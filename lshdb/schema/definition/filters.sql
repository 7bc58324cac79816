-- Reading a document's metadata: whether it passes a user's filter, which scope it names, and merging changes into it.
--
-- Metadata often comes from files in which everything is text. So a filter compares a stored text as the number, the time or
-- the truth value that it spells. A *scope* is the values of some keys that two documents must share to match, such as
-- a tenant.

CREATE OR REPLACE FUNCTION lshdb._field(metadata jsonb, key text, lower_key text) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(
    metadata -> key, metadata -> lower_key, metadata #> string_to_array(key, '.'), metadata #> string_to_array(lower_key, '.')
);
COMMENT ON FUNCTION lshdb._field IS 'Internal: the value of a key, which may be dotted, or stored in lower case.';

CREATE OR REPLACE FUNCTION lshdb._instant(moment timestamptz) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN jsonb_build_object('microseconds', (extract(epoch FROM moment) * 1000000)::bigint);
END $$;
COMMENT ON FUNCTION lshdb._instant IS 'Internal: a time, as lshdb._typed gives it.';

-- It reads forms such as "2026/3/4", "4 March 2026" and "Wed, Mar 4, 2026 at 9:30 pm EST". records/dates.py does the same
-- for Python.
CREATE OR REPLACE FUNCTION lshdb._iso_time(value text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    written text COLLATE "C" := lower(value COLLATE "C");
    month_name text := '(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?'
        '|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)[.]?';
    day_number text := '([0-9]{1,2})(?:st|nd|rd|th)?';
    weekday text := '^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.]?,? +)?';
    zones jsonb := '{"edt": "-04", "est": "-05", "cdt": "-05", "cst": "-06",
                     "mdt": "-06", "mst": "-07", "pdt": "-07", "pst": "-08"}';
    parts text[];  -- the year, the month, the day, and the rest
    clock text[];  -- the hour, the minutes and seconds, am or pm, the offset, and the zone's name
    day text;
    hours integer;
BEGIN
    IF written ~ '^[0-9]{4}' THEN
        parts := regexp_match(written, '^([0-9]{4})(?:-|/|[.] ?)([0-9]{1,2})(?:-|/|[.] ?)([0-9]{1,2})[.]?([^0-9].*|)$');
    ELSIF written ~ (weekday || '[0-9]') THEN
        parts := regexp_match(written, weekday || day_number || '[ -]' || month_name || ',?[ -]([0-9]{4})(.*)$');
        parts := ARRAY[parts[3], parts[2], parts[1], parts[4]];
    ELSE
        parts := regexp_match(written, weekday || month_name || ' +' || day_number || ',? ([0-9]{4})(.*)$');
        parts := ARRAY[parts[3], parts[1], parts[2], parts[4]];
    END IF;
    IF parts[1] IS NULL THEN
        RETURN NULL;
    END IF;
    parts[2] := coalesce(
        array_position('{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}'::text[], left(parts[2], 3))::text, parts[2]
    );
    day := concat_ws('-', parts[1], lpad(parts[2], 2, '0'), lpad(parts[3], 2, '0'));
    IF parts[4] = '' THEN
        RETURN day;
    END IF;
    clock := regexp_match(
        parts[4] COLLATE "C",
        '^(?:t|,? |,? at )([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]+)?)?)(?: ?([ap]m))?'
        '(?: ?(?:([-+][0-9]{2}(?::?[0-9]{2})?)(?: [(][a-z]+[)])?|(z|utc?|gmt|[ecmp][sd]t)))?$'
    );
    hours := CASE clock[3] WHEN 'am' THEN clock[1]::integer % 12 WHEN 'pm' THEN clock[1]::integer % 12 + 12
                           ELSE clock[1]::integer END;
    RETURN day || 'T' || lpad(hours::text, 2, '0') || clock[2] || coalesce(clock[4], zones ->> clock[5], '');
END $$;
COMMENT ON FUNCTION lshdb._iso_time IS 'Internal: a date that begins with its year or names its month, as ISO 8601; else NULL.';

-- A time comes back as an object, {"microseconds": n}, so that it compares with other times only. "is_for_order" says that
-- the value will be compared by < or >, and not by =.
--
-- The patterns admit only what the casts accept, since a parallel scan cannot catch an error. The tests are nested, and not
-- joined by AND, since each pattern is then set up only when it is needed.
CREATE OR REPLACE FUNCTION lshdb._typed(value text, is_for_order boolean) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    iso text;
    instant jsonb;
BEGIN
    IF length(value) = 7 AND is_for_order THEN  -- A month, such as 2026-03, counts as its first day.
        IF value COLLATE "C" ~ '^[0-9]{4}-(?:0[1-9]|1[0-2])$' THEN
            value := value || '-01';
        END IF;
    END IF;
    IF value COLLATE "C" ~ '^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])' THEN
        IF value COLLATE "C" > '0001' AND octet_length(value) < 40
            AND substr(value, 11) COLLATE "C"
                ~ '^(?:[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:[.][0-9]+)?)?(?: ?(?:Z|UTC|[-+](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?))?)?$'
        THEN
            IF substr(value, 9, 2)::integer > 28 THEN  -- A day that its month lacks, such as 02-30, is plain text.
                IF date_part('day', (left(value, 8) || '01')::date + substr(value, 9, 2)::integer - 1) < 28 THEN
                    RETURN to_jsonb(value);
                END IF;
            END IF;
            -- A time without a zone is in UTC.
            RETURN jsonb_build_object('microseconds', trunc(1000000 * extract(epoch FROM (
                value || CASE WHEN substr(value, 11) ~ '[-+ZU]' THEN '' ELSE ' +00' END
            )::timestamptz)));
        END IF;
    ELSIF octet_length(value) <= 500 AND value COLLATE "C" ~ '^ *[-+]?(?:[0-9]+(?:[.][0-9]*)?|[.][0-9]+)(?:[eE][-+]?[0-9]{1,3})? *$' THEN
        -- "007" is a code, which differs from 7, and yet comes before 10.
        IF is_for_order OR value COLLATE "C" !~ '^ *[-+]?0[0-9]' THEN
            RETURN to_jsonb(value::numeric);
        END IF;
    ELSIF lower(btrim(value) COLLATE "C") IN ('true', 'false') AND NOT is_for_order THEN
        RETURN lower(value COLLATE "C")::jsonb;
    END IF;
    -- It may be a date in another form.
    IF octet_length(value) BETWEEN 8 AND 60 AND value COLLATE "C" ~ '^[0-9]{4}[-/.]|[ -][0-9]{4}' THEN
        iso := lshdb._iso_time(value);
        IF iso <> value THEN
            instant := lshdb._typed(iso, false);
            RETURN CASE WHEN jsonb_typeof(instant) = 'object' THEN instant ELSE to_jsonb(value) END;
        END IF;
    END IF;
    RETURN to_jsonb(value);
END $$;
COMMENT ON FUNCTION lshdb._typed IS 'Internal: a value as the number, instant or truth value that it reads as, or else as text.';

-- "conditions" is an array that records/filters.py makes. All must hold. Without it the result is NULL. Each has:
--
--   "key" and "lower"    the key, and the same in lower case; or else
--   "time"               "@added" or "@updated"
--
--   "values"             for = and !=: those that the stored value is looked for among; or else
--   "json"               a list or an object that it must equal; or else
--   "bound" and "signs"  for < and >: the results of comparing it with the bound that pass, of -1, 0 and 1
--
-- Three flags count by their presence: "is_negated" for !=, "is_text" if the user's values are plain text, and "is_scope"
-- if the key is part of the collection's scope, where a value is taken as it is written.
--
-- A filtered search sets up each expression that it comes to, so the usual ways through are short.
CREATE OR REPLACE FUNCTION lshdb._meets(metadata jsonb, added_at timestamptz, updated_at timestamptz, conditions jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    condition jsonb;
    stored jsonb;
    value jsonb;
    holds boolean;
BEGIN
    FOR place IN 0 .. jsonb_array_length(conditions) - 1 LOOP
        condition := conditions -> place;
        stored := metadata -> (condition ->> 'key');
        IF stored IS NULL THEN
            IF condition ? 'time' THEN
                stored := lshdb._instant(CASE WHEN condition ->> 'time' = '@added' THEN added_at ELSE updated_at END);
            ELSE
                stored := lshdb._field(metadata, condition ->> 'key', condition ->> 'lower');
            END IF;
        END IF;
        IF condition ? 'is_text' THEN
            value := to_jsonb(stored #>> '{}');
        ELSIF jsonb_typeof(stored) = 'number' OR condition ?| '{time,is_scope}' THEN
            value := stored;
        ELSE
            value := lshdb._typed(stored #>> '{}', condition ? 'bound');
        END IF;
        IF condition ? 'values' THEN
            holds := (condition -> 'values' @> jsonb_build_array(value) OR condition -> 'values' ? (stored #>> '{}') IS TRUE)
                <> condition ? 'is_negated';
        ELSIF condition ? 'json' THEN
            holds := stored = condition -> 'json';
        ELSIF condition ? 'is_text' THEN
            holds := jsonb_typeof(lshdb._typed(stored #>> '{}', true)) = 'string'
                AND condition -> 'signs' @> to_jsonb(sign(bttextcmp((stored #>> '{}') COLLATE "C", condition ->> 'bound')));
        ELSE
            holds := jsonb_typeof(value) = jsonb_typeof(condition -> 'bound')
                AND condition -> 'signs' @> to_jsonb(sign(jsonb_cmp(value, condition -> 'bound')));
        END IF;
        IF holds IS NOT TRUE THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;
COMMENT ON FUNCTION lshdb._meets IS 'Internal: whether a document passes a filter.';

-- "hint" is the advice if a value is missing, with %L for an example. records/scopes.py does the same for Python.
CREATE OR REPLACE FUNCTION lshdb._scope_of(generation integer, metadata jsonb, hint text) RETURNS bigint
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    keys text[] := (SELECT g.scope FROM lshdb.generations g WHERE g.id = generation);
    key text;
    value jsonb;
    plain text;
    joined text := '';
BEGIN
    IF keys = '{}' THEN
        RETURN NULL;
    END IF;
    FOREACH key IN ARRAY keys LOOP
        value := lshdb._field(metadata, key, lower(key COLLATE "C"));
        plain := CASE jsonb_typeof(value)
            WHEN 'string' THEN nullif(value #>> '{}', '')
            WHEN 'boolean' THEN value::text
            WHEN 'number' THEN substring(trim_scale(value::numeric)::text FROM '^-?[0-9]+$')
        END;
        IF plain IS NULL THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('the collection has the scope %L, for which there is no text or whole number', key),
                HINT = format(hint, jsonb_build_object(key, 'value'));
        END IF;
        joined := joined || length(plain) || ':' || plain;
    END LOOP;
    RETURN ('x' || encode(substr(sha256(convert_to(joined, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint;
END $$;
COMMENT ON FUNCTION lshdb._scope_of IS 'Internal: the hash of the scope that some metadata names; NULL if the collection has none.';

-- A scope is mixed into every hash, so that two scopes never share a bucket.
CREATE OR REPLACE FUNCTION lshdb._in_scope(hashes bigint[], scope bigint) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF scope IS NOT NULL THEN
        FOR place IN 1 .. coalesce(cardinality(hashes), 0) LOOP
            hashes[place] := hashes[place] # lshdb._hash_bits(scope);
        END LOOP;
    END IF;
    RETURN hashes;
END $$;
COMMENT ON FUNCTION lshdb._in_scope IS 'Internal: hashes as a scope has them; and the reverse.';

CREATE OR REPLACE FUNCTION lshdb._merged(metadata jsonb, changes jsonb, is_top boolean DEFAULT true) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    key text;
    value jsonb;
    path text[];
BEGIN
    IF jsonb_typeof(changes) <> 'object' THEN
        RETURN changes;
    END IF;
    metadata := CASE WHEN jsonb_typeof(metadata) = 'object' THEN metadata ELSE '{}' END;
    FOR key, value IN SELECT * FROM jsonb_each(changes) LOOP
        -- A key means what it does in a filter. So "a.b" leads into "a", unless a key "a.b" is stored, and a key may be
        -- stored in lower case.
        IF is_top AND key LIKE '%_._%' AND NOT metadata ?| ARRAY[key, lower(key)] THEN
            path := string_to_array(key, '.');
            FOR step IN REVERSE cardinality(path) .. 2 LOOP
                value := jsonb_build_object(path[step], value);
            END LOOP;
            key := path[1];
        END IF;
        IF NOT metadata ? key AND metadata ? lower(key) THEN
            key := lower(key);
        END IF;
        metadata := CASE WHEN value = 'null' THEN metadata - key
                         ELSE jsonb_set(metadata, ARRAY[key], lshdb._merged(metadata -> key, value, false)) END;
    END LOOP;
    RETURN metadata;
END $$;
COMMENT ON FUNCTION lshdb._merged IS 'Internal: metadata after a JSON merge patch, as RFC 7396 defines it.';
