-- The functions that are new or have changed.

DROP FUNCTION lshdb.normalise(text);
DROP FUNCTION lshdb.text_tokens(text, text);
DROP FUNCTION lshdb.jaccard, lshdb.meets, lshdb.scan, lshdb.matches, lshdb.matches_of, lshdb.search_tokens, lshdb.pairs;
DROP FUNCTION lshdb.search(text, text, double precision), lshdb.search(text, text[], double precision);

CREATE FUNCTION lshdb.default_rules() RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $rules$ SELECT '{"replaced": {"\u00ae": " ", "\u00b2": "^2", "\u00b3": "^3", "\u00b9": "^1", "\u00bc": "1/4", "\u00bd": "1/2", "\u00be": "3/4", "\u0131": "i", "\u0149": "''n", "\u02b9": "''", "\u02bb": "''", "\u02bc": "''", "\u02bd": "''", "\u0374": "''", "\u0640": "", "\u115f": " ", "\u1160": " ", "\u2010": "-", "\u2011": "-", "\u2012": "-", "\u2013": "-", "\u2014": "-", "\u2015": "-", "\u2044": "/", "\u2070": "^0", "\u2074": "^4", "\u2075": "^5", "\u2076": "^6", "\u2077": "^7", "\u2078": "^8", "\u2079": "^9", "\u207b": "-", "\u208b": "-", "\u2120": " ", "\u2122": " ", "\u2150": "1/7", "\u2151": "1/9", "\u2152": "1/10", "\u2153": "1/3", "\u2154": "2/3", "\u2155": "1/5", "\u2156": "2/5", "\u2157": "3/5", "\u2158": "4/5", "\u2159": "1/6", "\u215a": "5/6", "\u215b": "1/8", "\u215c": "3/8", "\u215d": "5/8", "\u215e": "7/8", "\u215f": "1/", "\u2189": "0/3", "\u2212": "-", "\u3164": " ", "\uf076": " ", "\uf0a7": " ", "\uf0a8": " ", "\uf0b7": " ", "\uf0d8": " ", "\uf0fc": " ", "\ufcf2": "\u064e\u0651", "\ufcf3": "\u064f\u0651", "\ufcf4": "\u0650\u0651", "\ufe31": "-", "\ufe32": "-", "\ufe58": "-", "\ufe71": "\u064b", "\ufe77": "\u064e", "\ufe79": "\u064f", "\ufe7b": "\u0650", "\ufe7d": "\u0651", "\ufe7f": "\u0652", "\uffa0": " ", "\ud835\udea4": "i"}, "lookalikes": {"cyrillic": ["\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0458\u0455\u0501\u04bb\u051b\u051d\u0410\u0412\u0415\u041a\u041c\u041d\u041e\u0420\u0421\u0422\u0425\u0423\u0406\u0408\u0405", "aeopcyxijsdhqwABEKMHOPCTXYIJS"], "greek": ["\u03bf\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7", "oABEZHIKMNOPTYX"]}, "refolded": [["i\u0307", "i"]], "blanked": [], "markup": "-(?:(?![.$\u00a3\u00a5\u20ac\u20a9\u20b9\u20bd\u0e3f]?[0-9])|(?<=[0-9a-z\u00c0-\u0dff\uac00-\ud7a3)%-]-))|#(?<![a-z]#)|\\*(?:(?![ \\t]?[0-9])|(?<![0-9].)(?<![0-9][ \\t].))|/(?:(?![ \\t]?[0-9])|(?<![0-9].)(?<![0-9][ \\t].))|!(?!=)|\\+(?:(?=[-=][-=]|\\+\\+)|(?<=[-=][-=]\\+)|(?<=\\+\\+\\+)|(?<=\\+\\+)(?=\\+)|(?=[ \\t])(?:(?<=[\\n\\r].)|(?<=[\\n\\r][ \\t].)|(?<=[\\n\\r \\t][ \\t][ \\t].)))|=(?:(?===)|(?<===)(?==)|(?<====))|<(?:(?=<<)|(?<=<<)(?=<)|(?<=<<<)|(?=[a-z])(?<![0-9a-z\u00c0-\u0dff\uac00-\ud7a3)%<]<))|>(?:(?=>>)|(?<=>>)(?=>)|(?<=>>>)|(?<=[a-z*/]>)(?![0-9a-z\u00c0-\u0dff\uac00-\ud7a3)%=>])|(?<=[\\n\\r].)|(?<=[\\n\\r][ \\t>].)|(?<=[\\n\\r \\t][ \\t][ \\t].)|(?<=>[ \\t].))|\\.(?:(?![0-9])|(?<![ \\t\\n\\r-]\\.))", "alike": ["\n\r", " \t", "0-9", "a-z", "\u00c0-\u0dff\uac00-\ud7a3)%", "$\u00a3\u00a5\u20ac\u20a9\u20b9\u20bd\u0e3f", "*/", ".", "-", "#", "!", "+", "=", "<", ">"], "symbols": [33, 34, 35, 39, 42, 44, 45, 48, 60, 63, 162, 166, 172, 173, 174, 175, 176, 178, 215, 216, 247, 248, 1014, 1015, 1154, 1155, 1421, 1424, 1542, 1545, 1547, 1548, 1550, 1552, 1758, 1759, 1769, 1770, 1789, 1791, 2038, 2039, 2046, 2048, 2546, 2548, 2554, 2556, 2801, 2802, 2928, 2929, 3059, 3067, 3199, 3200, 3407, 3408, 3449, 3450, 3647, 3648, 3841, 3844, 3859, 3860, 3861, 3864, 3866, 3872, 3892, 3893, 3894, 3895, 3896, 3897, 4030, 4038, 4039, 4045, 4046, 4048, 4053, 4057, 4254, 4256, 5008, 5018, 5741, 5742, 6107, 6108, 6464, 6465, 6622, 6656, 7009, 7019, 7028, 7037, 8240, 8241, 8260, 8261, 8274, 8275, 8314, 8317, 8330, 8333, 8352, 8384, 8448, 8450, 8451, 8455, 8456, 8458, 8468, 8469, 8470, 8473, 8478, 8484, 8485, 8486, 8487, 8488, 8489, 8490, 8494, 8495, 8506, 8508, 8512, 8517, 8522, 8526, 8527, 8528, 8586, 8588, 8592, 8968, 8972, 9001, 9003, 9255, 9280, 9291, 9372, 9450, 9728, 10088, 10132, 10181, 10183, 10214, 10224, 10240, 10241, 10627, 10649, 10712, 10716, 10748, 10750, 11124, 11126, 11158, 11159, 11264, 11493, 11499, 11856, 11858, 11904, 11930, 11931, 12020, 12032, 12246, 12272, 12284, 12292, 12293, 12306, 12308, 12320, 12321, 12342, 12344, 12350, 12352, 12688, 12690, 12694, 12704, 12736, 12772, 12800, 12831, 12842, 12872, 12880, 12881, 12896, 12928, 12938, 12977, 12992, 13312, 19904, 19968, 42128, 42183, 43048, 43052, 43062, 43066, 43639, 43642, 64297, 64298, 65020, 65022, 65122, 65123, 65124, 65127, 65129, 65130, 65284, 65285, 65291, 65292, 65308, 65311, 65372, 65373, 65374, 65375, 65504, 65507, 65508, 65511, 65512, 65519, 65847, 65856, 65913, 65930, 65932, 65935, 65936, 65949, 65952, 65953, 66000, 66045, 67703, 67705, 68296, 68297, 71487, 71488, 73685, 73714, 92988, 92992, 92997, 92998, 113820, 113821, 118784, 119030, 119040, 119079, 119081, 119141, 119146, 119149, 119171, 119173, 119180, 119210, 119214, 119273, 119296, 119362, 119365, 119366, 119552, 119639, 120513, 120514, 120539, 120540, 120571, 120572, 120597, 120598, 120629, 120630, 120655, 120656, 120687, 120688, 120713, 120714, 120745, 120746, 120771, 120772, 120832, 121344, 121399, 121403, 121453, 121461, 121462, 121476, 121477, 121479, 123215, 123216, 123647, 123648, 126124, 126125, 126128, 126129, 126254, 126255, 126704, 126706, 126976, 127232, 127245, 127995, 128000, 130032, 130042, 130048], "window_eighths": 4}'::jsonb $rules$;
COMMENT ON FUNCTION lshdb.default_rules IS 'Internal: the word rules of a collection with the default settings.';

CREATE FUNCTION lshdb.undo_lookalikes(content text, twins jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    latin text := '[A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f]';
    greek text := '[\u0386-\u03ff]';
    cyrillic text := '[\u0400-\u052f]';
    alien text := '[\u0386-\u052f]';
    letters text := rtrim(latin, ']') || ltrim(alien, '[') || '+';
BEGIN
    IF content !~ alien OR content !~ latin THEN
        RETURN content;
    END IF;
    RETURN (
        WITH words AS (
            SELECT place, gap, matched[1] AS word,
                   translate(matched[1], (twins #>> '{cyrillic,0}') || (twins #>> '{greek,0}'),
                                       (twins #>> '{cyrillic,1}') || (twins #>> '{greek,1}')) AS as_latin,
                   translate(matched[1], twins #>> '{cyrillic,1}', twins #>> '{cyrillic,0}') AS as_cyrillic,
                   translate(matched[1], twins #>> '{greek,1}', twins #>> '{greek,0}') AS as_greek
            FROM ROWS FROM (regexp_split_to_table(content, letters), regexp_matches(content, letters, 'g'))
                WITH ORDINALITY AS parts (gap, matched, place)
        ), judged AS (
            -- 0 is plain Latin, 1 disguised Latin, 2 another alphabet, and 3 a word of twins alone.
            SELECT *, CASE WHEN as_latin ~ alien THEN 2 WHEN as_latin = word THEN 0 WHEN word ~ latin THEN 1
                           WHEN word IS NOT NULL THEN 3 END AS verdict
            FROM words
        ), placed AS (
            SELECT *, ARRAY[lag(verdict) OVER forwards, lead(verdict) OVER forwards] AS adjacent, ARRAY[
                max(place * 4 + verdict) FILTER (WHERE verdict < 3) OVER forwards % 4,
                min(place * 4 + verdict) FILTER (WHERE verdict < 3) OVER (ORDER BY place DESC) % 4
            ] AS nearest
            FROM judged WINDOW forwards AS (ORDER BY place)
        )
        SELECT string_agg(gap || CASE
            WHEN verdict < 2 THEN as_latin
            WHEN verdict = 2 AND as_cyrillic ~ ('^' || cyrillic || '+$') THEN as_cyrillic
            WHEN verdict = 2 AND as_greek ~ ('^' || greek || '+$') THEN as_greek
            WHEN verdict = 3 AND 1 = ANY (nearest) AND (2 = ANY (nearest)) IS NOT TRUE THEN as_latin
            WHEN verdict = 3 AND word ~ ('^' || cyrillic || '$') AND greatest(adjacent[1], adjacent[2]) = 0 THEN as_latin
            ELSE coalesce(word, '')
        END, '' ORDER BY place) FROM placed
    );
END $$;
COMMENT ON FUNCTION lshdb.undo_lookalikes IS 'Internal: gives letters from another alphabet their twins.';

CREATE FUNCTION lshdb.normalise(content text, rules jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    replaced jsonb;
    refolded jsonb;
BEGIN
    IF octet_length(content) = length(content) THEN
        RETURN lower(content COLLATE "C");
    END IF;
    replaced := rules -> 'replaced';
    -- A character newer than Unicode 13 (an upper-case kind) stands outside the run that follows it.
    SELECT string_agg(
        coalesce(newer, '') || coalesce(lshdb.undo_lookalikes(normal, rules -> 'lookalikes'), normal), '' ORDER BY run
    ) INTO content
    FROM (
        SELECT run, min(letter) FILTER (WHERE kind < ascii('a')) AS newer, normalize(coalesce(
            string_agg(coalesce(replaced ->> letter, letter), '' ORDER BY place) FILTER (WHERE kind >= ascii('a')), ''
        ), NFKC) AS normal
        FROM (
            SELECT *, count(*) FILTER (WHERE kind < ascii('a')) OVER (ORDER BY place) AS run
            FROM string_to_table(content, NULL) WITH ORDINALITY AS letters (letter, place),
                 LATERAL (SELECT lshdb.character_kind(ascii(letter)) AS kind) AS kinds
            WHERE kind <> ascii('i')
        ) AS numbered
        GROUP BY run
    ) AS runs;
    content := coalesce((
        SELECT string_agg(coalesce(lshdb.case_folds() ->> letter, letter), '' ORDER BY place)
        FROM string_to_table(content, NULL) WITH ORDINALITY AS letters (letter, place)
    ), '');
    FOR refolded IN SELECT jsonb_array_elements(rules -> 'refolded') LOOP
        content := replace(content, refolded ->> 0, refolded ->> 1);
    END LOOP;
    RETURN content;
END $$;
COMMENT ON FUNCTION lshdb.normalise IS 'Internal: replaces and drops characters, then applies NFKC and case folding.';

CREATE FUNCTION lshdb.all_words(content text, rules jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    words text[] := '{}';
    word text := '';
    letter text;
    kind integer;
    base integer := ascii('b');  -- the kind of the last character that is not a mark
    blanked jsonb := coalesce(rules -> 'blanked', '[]');
    symbols integer[];
BEGIN
    content := chr(10) || lshdb.normalise(content, rules);
    FOR place IN 0 .. jsonb_array_length(blanked) - 1 LOOP
        content := regexp_replace(content, blanked -> place ->> 1, coalesce(blanked -> place ->> 2, ' '), 'g');
    END LOOP;
    content := coalesce(regexp_replace(content, rules ->> 'markup', ' ', 'g'), content);
    FOREACH letter IN ARRAY string_to_array(content || ' ', NULL) LOOP
        kind := lshdb.character_kind(ascii(letter)) | 32;
        IF kind = ascii('s') THEN
            symbols := coalesce(symbols, translate(rules ->> 'symbols', '[]', '{}')::integer[], '{}');
            kind := CASE WHEN width_bucket(ascii(letter), symbols) % 2 = 1 THEN ascii('u') ELSE kind END;
        END IF;
        IF kind <> ascii('m') THEN
            IF NOT (kind = ascii('l') AND base = kind) AND octet_length(word) > 0 THEN
                words := array_append(words, word);
                word := '';
            END IF;
            base := kind;
        END IF;
        IF base = ascii('l') OR base = ascii('u') THEN
            word := word || letter;
        END IF;
    END LOOP;
    RETURN words;
END $$;
COMMENT ON FUNCTION lshdb.all_words IS 'Internal: the words of a text, a template''s included.';

CREATE FUNCTION lshdb.window_hash(tokens bigint[], origin integer, size integer) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    total bigint := 0;
    token bigint;
BEGIN
    FOR place IN REVERSE origin + size - 1 .. origin LOOP
        token := coalesce(tokens[place], 0);
        total := lshdb.multiply_add(total, lshdb.multiplier(), token);
    END LOOP;
    RETURN total;
END $$;
COMMENT ON FUNCTION lshdb.window_hash IS 'Internal: the unmixed hash of some neighbouring tokens.';

CREATE FUNCTION lshdb.without_template(words text[], rules jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    tokens bigint[];
BEGIN
    IF NOT rules ? 'template' THEN
        RETURN words;
    END IF;
    tokens := ARRAY(SELECT lshdb.token(word) FROM unnest(words) AS word);
    RETURN ARRAY(
        SELECT word FROM unnest(words) WITH ORDINALITY AS numbered (word, place)
        WHERE place NOT IN (
            SELECT generate_series(origin, origin + size::integer - 1)
            FROM jsonb_each(rules -> 'template') AS runs (size, hashes),
                 generate_series(1, cardinality(tokens) - size::integer + 1) AS origin
            WHERE hashes @> to_jsonb(lshdb.window_hash(tokens, origin, size::integer))
        )
        ORDER BY place
    );
END $$;
COMMENT ON FUNCTION lshdb.without_template IS 'Internal: the words that lie in no run of a template.';

CREATE FUNCTION lshdb.text_tokens(content text, unit text, rules jsonb DEFAULT lshdb.default_rules()) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    words text[] := lshdb.all_words(content, rules);
BEGIN
    IF cardinality(words) = 0 THEN
        words := ARRAY(
            SELECT string_agg(letter, '' ORDER BY place)
            FROM string_to_table(lshdb.normalise(content, rules), NULL) WITH ORDINALITY AS letters (letter, place)
            WHERE lshdb.character_kind(ascii(letter)) <> ascii('b')
            HAVING count(*) > 0
        );
    ELSIF unit = 'char' THEN
        words := string_to_array(array_to_string(lshdb.without_template(words, rules), ''), NULL);
    ELSE
        words := lshdb.without_template(words, rules);
    END IF;
    RETURN ARRAY(SELECT lshdb.token(word) FROM unnest(words) AS word);
END $$;
COMMENT ON FUNCTION lshdb.text_tokens IS 'Internal: a token for each word or character; for a wordless text, one.';

CREATE OR REPLACE FUNCTION lshdb.words(content text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN lshdb.all_words(content, lshdb.default_rules());
END $$;
COMMENT ON FUNCTION lshdb.words(text) IS 'The words of a text, as lshdb sees them under the default settings.';

CREATE OR REPLACE FUNCTION lshdb.shingle(tokens bigint[], size integer, OUT shingles integer[], OUT confirm integer[])
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    hashes bigint[] := '{}';
BEGIN
    FOR origin IN 1 .. greatest(cardinality(tokens) - size + 1, least(cardinality(tokens), 1)) LOOP
        hashes := array_append(hashes, lshdb.mix(lshdb.window_hash(tokens, origin, size)));
    END LOOP;
    shingles := ARRAY(SELECT DISTINCT (hash >> 32)::integer FROM unnest(hashes) AS hash ORDER BY 1);
    confirm := ARRAY(
        SELECT DISTINCT (hash << 32 >> 32)::integer FROM unnest(hashes) AS hash
        WHERE cardinality(shingles) <= 8 ORDER BY 1
    );
END $$;
COMMENT ON FUNCTION lshdb.shingle IS 'Internal: the sorted shingle set, and second hashes if it is small.';

CREATE FUNCTION lshdb.set_hash(shingles integer[], weights double precision[]) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF weights IS NOT NULL THEN
        shingles := ARRAY(
            SELECT s # bits::bit(32)::integer # (bits << 32)::bit(32)::integer
            FROM unnest(shingles, weights) AS item (s, weight), CAST('x' || encode(float8send(weight), 'hex') AS bit(64)) AS bits
        );
    END IF;
    RETURN (SELECT sum(((s::bigint * s) >> 27) + s) FROM unnest(shingles) AS s)::bigint & 281474976710655;
END $$;
COMMENT ON FUNCTION lshdb.set_hash IS 'Internal: the hash by which a shingle set finds its stored copy.';

CREATE FUNCTION lshdb.fingerprints(words text[], min_words integer, rules jsonb) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    tokens bigint[] := ARRAY(SELECT lshdb.token(word) FROM unnest(words) AS word);
    width integer := greatest(1, min_words * coalesce((rules -> 'window_eighths')::integer, 3) / 8);
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT least_hash FROM (
            SELECT place, min((lshdb.mix(lshdb.window_hash(tokens, place, min_words - width + 1)) >> 16) & 281474976710655)
                OVER (ORDER BY place ROWS width - 1 PRECEDING) AS least_hash
            FROM generate_series(1, cardinality(tokens) - min_words + width) AS place
        ) AS windows
        WHERE place >= width ORDER BY 1
    );
END $$;
COMMENT ON FUNCTION lshdb.fingerprints IS 'Internal: the hashes by which passages are found.';

CREATE FUNCTION lshdb.field(metadata jsonb, key text, lower_key text) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(
    metadata -> key, metadata -> lower_key, metadata #> string_to_array(key, '.'), metadata #> string_to_array(lower_key, '.')
);
COMMENT ON FUNCTION lshdb.field IS 'Internal: the value of a key, which may be dotted, or stored in lower case.';

CREATE FUNCTION lshdb.instant(moment timestamptz) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN jsonb_build_object('microseconds', (extract(epoch FROM moment) * 1000000)::bigint);
END $$;
COMMENT ON FUNCTION lshdb.instant IS 'Internal: a time, as lshdb.typed gives it.';

CREATE FUNCTION lshdb.typed(value text, is_for_order boolean) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF length(value) = 7 AND is_for_order THEN
        IF value COLLATE "C" ~ '^[0-9]{4}-(?:0[1-9]|1[0-2])$' THEN
            value := value || '-01';
        END IF;
    END IF;
    IF value COLLATE "C" ~ '^[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])' THEN
        IF value COLLATE "C" > '0001' AND octet_length(value) < 40
            AND substr(value, 11) COLLATE "C"
                ~ '^(?:[T ](?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?(?: ?(?:Z|UTC|[-+](?:0[0-9]|1[0-5])(?::?[0-5][0-9])?))?)?$'
        THEN
            IF substr(value, 9, 2)::integer > 28 THEN
                IF date_part('day', (left(value, 8) || '01')::date + substr(value, 9, 2)::integer - 1) < 28 THEN
                    RETURN to_jsonb(value);
                END IF;
            END IF;
            RETURN jsonb_build_object('microseconds', trunc(1000000 * extract(epoch FROM (
                value || CASE WHEN substr(value, 11) ~ '[-+ZU]' THEN '' ELSE ' +00' END
            )::timestamptz)));
        END IF;
    ELSIF octet_length(value) <= 500 AND value COLLATE "C" ~ '^ *[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})? *$' THEN
        -- "007" is a code, which differs from 7, and yet comes before 10.
        IF is_for_order OR value COLLATE "C" !~ '^ *[-+]?0[0-9]' THEN
            RETURN to_jsonb(value::numeric);
        END IF;
    ELSIF lower(btrim(value) COLLATE "C") IN ('true', 'false') AND NOT is_for_order THEN
        RETURN lower(value COLLATE "C")::jsonb;
    END IF;
    RETURN to_jsonb(value);
END $$;
COMMENT ON FUNCTION lshdb.typed IS 'Internal: a value as the number, instant or truth value that it reads as, or else as text.';

CREATE FUNCTION lshdb.meets(metadata jsonb, added_at timestamptz, updated_at timestamptz, conditions jsonb) RETURNS boolean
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
                stored := lshdb.instant(CASE WHEN condition ->> 'time' = '@added' THEN added_at ELSE updated_at END);
            ELSE
                stored := lshdb.field(metadata, condition ->> 'key', condition ->> 'lower');
            END IF;
        END IF;
        IF condition ? 'is_text' THEN
            value := to_jsonb(stored #>> '{}');
        ELSIF jsonb_typeof(stored) = 'number' OR condition ?| '{time,is_scope}' THEN
            value := stored;
        ELSE
            value := lshdb.typed(stored #>> '{}', condition ? 'bound');
        END IF;
        IF condition ? 'values' THEN
            holds := (condition -> 'values' @> jsonb_build_array(value) OR condition -> 'values' ? (stored #>> '{}') IS TRUE)
                <> condition ? 'is_negated';
        ELSIF condition ? 'json' THEN
            holds := stored = condition -> 'json';
        ELSIF condition ? 'is_text' THEN
            holds := jsonb_typeof(lshdb.typed(stored #>> '{}', true)) = 'string'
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
COMMENT ON FUNCTION lshdb.meets IS 'Internal: whether a document passes a filter.';

CREATE FUNCTION lshdb.scope_of(generation integer, metadata jsonb, hint text) RETURNS bigint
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
        value := lshdb.field(metadata, key, lower(key COLLATE "C"));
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
COMMENT ON FUNCTION lshdb.scope_of IS 'Internal: the hash of the scope that some metadata names; NULL if the collection has none.';

CREATE FUNCTION lshdb.in_scope(hashes bigint[], scope bigint) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF scope IS NOT NULL THEN
        FOR place IN 1 .. coalesce(cardinality(hashes), 0) LOOP
            hashes[place] := hashes[place] # (scope & 281474976710655);
        END LOOP;
    END IF;
    RETURN hashes;
END $$;
COMMENT ON FUNCTION lshdb.in_scope IS 'Internal: hashes as a scope has them; and the reverse.';

CREATE FUNCTION lshdb.merged(metadata jsonb, changes jsonb, is_top boolean DEFAULT true) RETURNS jsonb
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
        -- A key means what it does in a filter.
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
                         ELSE jsonb_set(metadata, ARRAY[key], lshdb.merged(metadata -> key, value, false)) END;
    END LOOP;
    RETURN metadata;
END $$;
COMMENT ON FUNCTION lshdb.merged IS 'Internal: metadata after a JSON merge patch, as RFC 7396 defines it.';

CREATE FUNCTION lshdb.key_of(hash bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((hash & 16777215) << 24) | ((hash >> 24) & 16777215);
COMMENT ON FUNCTION lshdb.key_of IS 'Internal: where a hash lies in a run; and the reverse.';

CREATE FUNCTION lshdb.loose_key(generation integer, kind integer, hash bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (((generation & 32767)::bigint << 48) | lshdb.key_of(hash)) # (-kind)::bigint;
COMMENT ON FUNCTION lshdb.loose_key IS 'Internal: where a hash lies among the loose postings. A fingerprint''s key is inverted.';

CREATE FUNCTION lshdb.bands_of(signature integer[], scope bigint, rows_per_band integer, generation integer) RETURNS bigint[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN lshdb.in_scope(lshdb.band_hashes(signature, rows_per_band, generation), scope);
COMMENT ON FUNCTION lshdb.bands_of IS 'Internal: the hashes of a sketch''s bands.';

CREATE FUNCTION lshdb.sketch_hashes(own lshdb.sketches, rows_per_band integer, generation integer) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF coalesce(cardinality(own.shingles), 0) = 0 THEN
        RETURN '{}';
    END IF;
    RETURN lshdb.in_scope(
        lshdb.band_hashes(own.signature, rows_per_band, generation)
            || (((generation & 32767)::bigint << 48) | lshdb.set_hash(own.shingles, own.weights)),
        own.scope
    );
END $$;
COMMENT ON FUNCTION lshdb.sketch_hashes IS 'Internal: the hashes of a sketch''s bands, and then that of its whole set.';

CREATE FUNCTION lshdb.shingle_key(shingle integer, scope bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ((shingle # coalesce(scope, 0)) & 4294967295) << 16;
COMMENT ON FUNCTION lshdb.shingle_key IS 'Internal: the lowest key of a shingle''s postings. Each adds the size of its set, up to 65,535.';

CREATE FUNCTION lshdb.loose_keys(generation integer, hashes bigint[], own lshdb.sketches, containment boolean) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(
        SELECT lshdb.loose_key(generation, 0, unnest(hashes))
        UNION SELECT lshdb.loose_key(generation, 1, unnest(own.fingerprints))
        UNION SELECT lshdb.loose_key(
            generation, 1, lshdb.key_of(lshdb.shingle_key(unnest(own.shingles), own.scope) | least(cardinality(own.shingles), 65535))
        ) WHERE containment
    );
END $$;
COMMENT ON FUNCTION lshdb.loose_keys IS 'Internal: the keys of all of a sketch''s postings.';

CREATE FUNCTION lshdb.entries_between(entries bigint[], above bigint, up_to bigint) RETURNS bigint[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN entries[width_bucket(above, entries) + 1 : width_bucket(up_to, entries)];
COMMENT ON FUNCTION lshdb.entries_between IS 'Internal: a binary search in a sorted array.';

CREATE FUNCTION lshdb.look_up(generation integer, kind integer, hashes bigint[], first bigint, last bigint, most bigint)
RETURNS TABLE (hash bigint, sketch bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    has_loose boolean;
    has_removed boolean;
    loose bigint[];
    tag bigint := (generation & 32767)::bigint << 48;
    origin bigint := generation::bigint << 40;
BEGIN
    SELECT g.loose > 0 OR (SELECT max(t.tick) FROM lshdb.tallies t WHERE t.generation = generation AND t.tick > g.tick) IS NOT NULL,
           (SELECT min(r.sketch) FROM lshdb.removed r WHERE r.sketch BETWEEN first AND last) IS NOT NULL
    INTO has_loose, has_removed FROM lshdb.generations g WHERE g.id = generation;
    IF has_loose THEN
        loose := ARRAY(SELECT lshdb.loose_key(generation, kind, unnest(hashes)));
    END IF;
    RETURN QUERY
    WITH probes AS (
        SELECT h.hash, r.base, (r.id << 28) | (lshdb.key_of(h.hash) >> r.shift) AS slot,
               lshdb.key_of(h.hash) << r.width AS origin,
               greatest(first - 1 - r.base, 0) AS above, least(last - r.base, r.span) AS up_to
        -- The lateral join makes the runs the outer loop, so that each is walked once.
        FROM lshdb.runs r, LATERAL (SELECT unnest(hashes) AS hash WHERE r.kind = kind) AS h
        WHERE r.generation = generation AND r.kind = kind AND r.state = 'live' AND r.base < last AND r.base + r.span >= first
        OFFSET 0
    ), packed AS (
        SELECT q.hash, unnest(lshdb.entries_between(p.entries, q.origin + q.above, q.origin + q.up_to)) - q.origin + q.base AS sketch
        FROM probes q JOIN lshdb.postings p ON p.slot = q.slot
        WHERE p.entries[width_bucket(q.origin + q.up_to, p.entries)] > q.origin + q.above
    ), unpacked AS (
        SELECT l.key, l.sketch FROM lshdb.loose_postings l
        WHERE l.key = ANY (coalesce(loose, '{}')) AND l.place BETWEEN first AND last
        UNION ALL
        SELECT l.key, l.sketch FROM lshdb.loose_postings l
        WHERE first > origin AND l.key = ANY (coalesce(loose, '{}')) AND l.place = origin
    )
    -- OFFSET keeps it from becoming a join, which if planned while the table is empty reads all of it for each posting.
    SELECT * FROM packed p WHERE NOT EXISTS (SELECT FROM lshdb.removed r WHERE has_removed AND r.sketch = p.sketch OFFSET 0)
    UNION ALL
    SELECT tag | lshdb.key_of(u.key # (-kind)::bigint), u.sketch FROM unpacked u WHERE u.sketch BETWEEN first AND last
    LIMIT most;
END $$;
COMMENT ON FUNCTION lshdb.look_up IS 'Internal: the postings of some hashes, for a range of sketch ids.';

CREATE FUNCTION lshdb.bucket(collection text, hash bigint) RETURNS SETOF bigint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE ROWS 10 AS $$
DECLARE
    id integer := (lshdb.live(collection, NULL)).id;
BEGIN
    RETURN QUERY
    SELECT sketch FROM lshdb.look_up(id, 0, ARRAY[bucket.hash], id::bigint << 40, ((id + 1)::bigint << 40) - 1, NULL)
    WHERE bucket.hash >> 48 = id & 32767;
END $$;
COMMENT ON FUNCTION lshdb.bucket IS 'The sketches that have a band hash, found through the index.';

CREATE FUNCTION lshdb.score(
    a integer[], confirm_a integer[], weights_a double precision[], b integer[], confirm_b integer[], weights_b double precision[],
    by_containment boolean DEFAULT false
) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 500 AS $$
DECLARE
    shared double precision := lshdb.overlap(a, b);
BEGIN
    IF shared = 0 THEN
        RETURN 0;
    ELSIF weights_b IS NULL AND (cardinality(confirm_b) = 0 OR cardinality(confirm_a) = 0) THEN
        RETURN shared / CASE WHEN by_containment THEN cardinality(b) ELSE cardinality(a) + cardinality(b) - shared END;
    ELSIF shared IS NULL THEN
        RETURN NULL;
    ELSIF weights_b IS NULL THEN
        RETURN least(lshdb.score(a, '{}', NULL, b, '{}', NULL, by_containment), lshdb.score(confirm_a, '{}', NULL, confirm_b, '{}', NULL, by_containment));
    END IF;
    RETURN lshdb.weighted_score(a, weights_a, b, weights_b, by_containment)
        * CASE WHEN cardinality(confirm_a) * cardinality(confirm_b) = 0 THEN 1 ELSE least(lshdb.overlap(confirm_a, confirm_b) / shared, 1) END;
END $$;
COMMENT ON FUNCTION lshdb.score IS 'Internal: the similarity of two sketches; or by containment, the share of b that a holds.';

CREATE FUNCTION lshdb.weighted_score(
    a integer[], weights_a double precision[], b integer[], weights_b double precision[], by_containment boolean
) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    shared double precision;
    whole double precision;
BEGIN
    SELECT coalesce(sum(least(weight, weights_a[width_bucket(shingle, a)])) FILTER (WHERE a[width_bucket(shingle, a)] = shingle), 0), sum(weight)
    INTO shared, whole FROM (SELECT unnest(b) AS shingle, unnest(weights_b) AS weight) AS items;
    IF NOT by_containment THEN
        whole := whole + (SELECT sum(weight) FROM (SELECT unnest(weights_a) AS weight) AS items) - shared;
    END IF;
    -- A quotient that is too small to hold would be an error.
    RETURN CASE WHEN shared = 0 THEN 0 WHEN ln(whole) - ln(shared) > 700 THEN 0 ELSE shared / whole END;
END $$;
COMMENT ON FUNCTION lshdb.weighted_score IS 'Internal: the sum of the lesser weights, over that of the greater or of b''s.';

CREATE FUNCTION lshdb.packed_postings(generation integer, keys bigint[], reach bigint)
RETURNS TABLE (place integer, entries bigint[], base bigint, width integer)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
#variable_conflict use_variable
DECLARE
    tag bigint := (generation & 32767)::bigint << 48;
BEGIN
    RETURN QUERY
    SELECT q.place, lshdb.entries_between(p.entries, q.origin, q.origin + ((reach << q.width) - 1)), q.base, q.width
    FROM (
        SELECT k.place::integer, r.base, r.width, (r.id << 28) | (k.key >> r.shift) AS slot, k.key << r.width AS origin
        FROM lshdb.runs r, unnest(keys) WITH ORDINALITY AS k (key, place)
        WHERE r.generation = generation AND r.kind = 1 AND r.state = 'live' OFFSET 0
    ) AS q JOIN lshdb.postings p ON p.slot = q.slot
    WHERE p.entries[width_bucket(q.origin + ((reach << q.width) - 1), p.entries)] > q.origin;
    RETURN QUERY
    SELECT k.place::integer, ARRAY[((~l.key & 65535) << 40) | (l.sketch & 1099511627775)], generation::bigint << 40, 40
    FROM unnest(keys) WITH ORDINALITY AS k (key, place)
    JOIN lshdb.loose_postings l ON l.key BETWEEN ~(tag | k.key | (reach - 1)) AND ~(tag | k.key) AND l.sketch >> 40 = generation;
END $$;
COMMENT ON FUNCTION lshdb.packed_postings IS
    'Internal: packed postings of kind 1, also removed ones. reach is 1 for a fingerprint, and 65536 for all keys of a shingle.';

CREATE FUNCTION lshdb.best_of(
    candidates bigint[], own lshdb.sketches, by_containment boolean, most bigint, conditions jsonb,
    INOUT floor double precision, INOUT ids bigint[], INOUT scores double precision[]
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    more record;
BEGIN
    SELECT array_agg(s.id) AS ids,
           array_agg(lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights, by_containment)) AS scores
    INTO more FROM lshdb.sketches s
    WHERE s.id = ANY (candidates) AND s.scope IS NOT DISTINCT FROM own.scope AND (conditions IS NULL OR EXISTS (
        SELECT FROM lshdb.records r WHERE r.sketch = s.id AND lshdb.meets(r.metadata, r.added_at, r.updated_at, conditions)
    ));
    SELECT array_agg(id ORDER BY score DESC), array_agg(score ORDER BY score DESC) INTO ids, scores FROM (
        SELECT *, rank() OVER (ORDER BY score DESC) AS place
        FROM (SELECT DISTINCT * FROM unnest(ids || more.ids, scores || more.scores) AS f (id, score)) AS found
        WHERE score >= floor AND score > 0
    ) AS ranked
    WHERE place <= most;
    floor := greatest(floor, scores[least(most, 2147483647)]);
END $$;
COMMENT ON FUNCTION lshdb.best_of IS 'Internal: adds candidates to the best so far, and raises the floor to the last of those.';

CREATE FUNCTION lshdb.first_budget() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 1024;
COMMENT ON FUNCTION lshdb.first_budget IS 'Internal: how many postings a search for the best few reads before it has a floor.';

CREATE FUNCTION lshdb.probe(
    generation integer, own lshdb.sketches, by_containment boolean, floor double precision, most bigint, conditions jsonb
) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET work_mem = '64MB' AS $$
DECLARE
    keys bigint[] := ARRAY(SELECT lshdb.shingle_key(unnest(own.shingles), own.scope));
    shares double precision[] := array_fill(1::double precision / cardinality(keys), ARRAY[cardinality(keys)]);
    rests double precision[];  -- of the query, from each key on
    reads bigint[];  -- postings, up to each key
    budget bigint := lshdb.first_budget();
    needed integer;
    probed integer;
    is_last boolean;
    found record;
    done integer;
    ids bigint[];
    scores double precision[];
BEGIN
    IF own.weights IS NOT NULL THEN
        shares := ARRAY(SELECT exp(greatest(ln(weight) - ln(sum(weight) OVER ()), -100)) FROM unnest(own.weights) AS weight);
    END IF;
    SELECT array_agg(key), array_agg(share), array_agg(rest), array_agg(read) INTO keys, shares, rests, reads FROM (
        SELECT keys[place] AS key, shares[place] AS share, sum(size) OVER (ORDER BY size, place) AS read,
               sum(shares[place]) OVER (ORDER BY size DESC, place DESC) AS rest
        FROM (SELECT place, sum(cardinality(entries)) AS size FROM lshdb.packed_postings(generation, keys, 65536) GROUP BY place) AS counted
        ORDER BY size, place
    ) AS ranked;
    LOOP
        needed := (SELECT count(*) FROM unnest(rests) AS rest WHERE rest >= floor - 1e-9);
        EXIT WHEN needed = 0;
        is_last := most IS NULL OR reads[needed] <= budget OR needed = 1;
        probed := greatest(width_bucket(CASE WHEN is_last THEN 3 * reads[needed] + 100 ELSE budget END, reads), 1);
        SELECT array_agg(sketch) AS sketches, array_agg(bound) AS bounds INTO found FROM (
            SELECT sketch, bound + 1e-9 AS bound FROM (
                SELECT sketch, CASE WHEN by_containment OR own.weights IS NOT NULL THEN held
                                    WHEN held > size AND size < 65535::double precision / cardinality(own.shingles) THEN size
                                    ELSE held / (1 + greatest(size, held) - held) END AS bound
                FROM (
                    SELECT (entry & ((1::bigint << width) - 1)) + base AS sketch,
                           sum(share) + CASE WHEN is_last THEN coalesce(rests[probed + 1], 0) ELSE 0 END AS held,
                           min((entry >> width) & 65535)::double precision / cardinality(own.shingles) AS size
                    FROM (
                        SELECT shares[place] AS share, base, width, unnest(entries) AS entry
                        FROM lshdb.packed_postings(generation, keys[:probed], 65536)
                    ) AS postings
                    GROUP BY 1 OFFSET 0
                ) AS summed OFFSET 0
            ) AS bounded
            WHERE bound >= floor - 1e-9 ORDER BY 2 DESC
        ) AS ordered;
        IF most IS NULL THEN
            RETURN found.sketches;
        END IF;
        done := 0;
        WHILE found.bounds[done + 1] >= floor AND (is_last OR done = 0) LOOP
            needed := least(2 * done + most + 4, cardinality(found.bounds));
            SELECT * INTO floor, ids, scores
            FROM lshdb.best_of(found.sketches[done + 1 : needed], own, by_containment, most, conditions, floor, ids, scores);
            done := needed;
        END LOOP;
        EXIT WHEN is_last;
        budget := 8 * greatest(budget, reads[1]);
    END LOOP;
    RETURN ids;
END $$;
COMMENT ON FUNCTION lshdb.probe IS 'Internal: through the postings of its shingles, the sketches that may be among a set''s best.';

CREATE FUNCTION lshdb.scan(
    generation integer, own lshdb.sketches, by_containment boolean, floor double precision, most bigint, conditions jsonb
) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    origin bigint := generation::bigint << 40;
    beyond bigint := (generation + 1)::bigint << 40;
BEGIN
    RETURN ARRAY(
        WITH scored AS MATERIALIZED (
            SELECT s.id, lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights, by_containment) AS score
            FROM lshdb.sketches s
            WHERE s.id >= origin AND s.id < beyond AND (own.scope IS NULL OR s.scope = own.scope)
                AND lshdb.overlap(s.shingles, own.shingles) >= CASE WHEN own.weights IS NULL THEN greatest(floor * cardinality(own.shingles) - 1e-6, 1) ELSE 1 END
                AND (conditions IS NULL OR EXISTS (
                    SELECT FROM lshdb.records r WHERE r.sketch = s.id AND lshdb.meets(r.metadata, r.added_at, r.updated_at, conditions)
                ))
        )
        SELECT id FROM (SELECT id, rank() OVER (ORDER BY score DESC) AS place FROM scored WHERE score >= floor AND score > 0) AS ranked
        WHERE most IS NULL OR place <= most
    );
END $$;
COMMENT ON FUNCTION lshdb.scan IS 'Internal: by comparing a set with all others, its best, with any that tie.';

CREATE FUNCTION lshdb.first_sketches(generation integer, scope bigint, most bigint, conditions jsonb) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    origin bigint := generation::bigint << 40;
    beyond bigint := (generation + 1)::bigint << 40;
BEGIN
    RETURN ARRAY(
        SELECT s.id FROM lshdb.sketches s
        WHERE s.id >= origin AND s.id < beyond AND (scope IS NULL OR s.scope = scope) AND (conditions IS NULL OR EXISTS (
            SELECT FROM lshdb.records r WHERE r.sketch = s.id AND lshdb.meets(r.metadata, r.added_at, r.updated_at, conditions)
        ))
        ORDER BY s.id LIMIT most
    );
END $$;
COMMENT ON FUNCTION lshdb.first_sketches IS 'Internal: those that fill a list of the nearest up, when too few share anything.';

CREATE FUNCTION lshdb.nearest(
    generation integer, own lshdb.sketches, by_containment boolean, floor double precision, most bigint, conditions jsonb
) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    ids bigint[];
BEGIN
    IF (SELECT g.containment FROM lshdb.generations g WHERE g.id = generation) THEN
        ids := coalesce(lshdb.probe(generation, own, by_containment, floor, most, conditions), '{}');
    ELSE
        ids := lshdb.scan(generation, own, by_containment, floor, most, conditions);
    END IF;
    IF floor = 0 AND cardinality(ids) < most THEN
        ids := ids || lshdb.first_sketches(generation, own.scope, most, conditions);
    END IF;
    RETURN ids;
END $$;
COMMENT ON FUNCTION lshdb.nearest IS 'Internal: sketches that hold a set''s best documents, found without bands.';

CREATE FUNCTION lshdb.matches(
    generation integer, hashes bigint[], shingles integer[], confirm integer[], scope bigint, threshold double precision,
    most bigint DEFAULT NULL, conditions jsonb DEFAULT NULL, except_id text DEFAULT NULL,
    weights double precision[] DEFAULT NULL, by_containment boolean DEFAULT false
) RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    candidates bigint[];
    has_loose boolean;
BEGIN
    SELECT ARRAY(
        -- lshdb.look_up, less what a search does not need: a removed sketch is dropped below.
        SELECT unnest(lshdb.entries_between(p.entries, q.origin, q.origin + q.span)) - q.origin + q.base
        FROM (
            SELECT r.base, r.span, (r.id << 28) | (lshdb.key_of(r.hash) >> r.shift) AS slot,
                   lshdb.key_of(r.hash) << r.width AS origin
            FROM (
                SELECT r.id, r.base, r.span, r.shift, r.width, unnest(hashes) AS hash
                FROM lshdb.runs r WHERE r.generation = generation AND r.kind = 0 AND r.state = 'live'
            ) AS r OFFSET 0
        ) AS q JOIN lshdb.postings p ON p.slot = q.slot
    ), g.loose > 0 OR (SELECT max(t.tick) FROM lshdb.tallies t WHERE t.generation = generation AND t.tick > g.tick) IS NOT NULL
    INTO candidates, has_loose FROM lshdb.generations g WHERE g.id = generation AND g.state = 'live';
    IF has_loose AND hashes IS NOT NULL THEN
        hashes := ARRAY(SELECT lshdb.loose_key(generation, 0, unnest(hashes)));
        candidates := candidates || ARRAY(
            SELECT l.sketch FROM lshdb.loose_postings l WHERE l.key = ANY (hashes) AND l.sketch >> 40 = generation
        );
    END IF;
    IF candidates IS NULL THEN
        RETURN NEXT;
    ELSIF hashes IS NULL AND cardinality(shingles) > 0 THEN
        candidates := lshdb.nearest(
            generation, ROW(NULL, NULL, NULL, confirm, shingles, NULL, scope, weights), by_containment, threshold,
            most + (except_id IS NOT NULL)::integer, conditions
        );
    END IF;
    IF candidates <> '{}' THEN
        RETURN QUERY
        -- A match is scored twice: a subquery could keep the score, but Citus cannot join one to this LIMIT.
        SELECT d.id, lshdb.score(s.shingles, s.confirm, s.weights, shingles, confirm, weights, by_containment), d.metadata
        FROM lshdb.sketches s, LATERAL (
            SELECT r.id, r.metadata, r.ordinal FROM lshdb.records r
            WHERE r.sketch = s.id AND r.id IS DISTINCT FROM except_id COLLATE "C"
                AND lshdb.meets(r.metadata, r.added_at, r.updated_at, conditions) IS NOT FALSE
                -- Always true, but Citus needs it to leave the other shards alone.
                AND (cardinality(candidates) > 512 OR r.sketch = ANY (candidates))
            ORDER BY r.ordinal LIMIT most
        ) AS d
        WHERE s.id = ANY (candidates) AND s.scope IS NOT DISTINCT FROM scope
            AND lshdb.score(s.shingles, s.confirm, s.weights, shingles, confirm, weights, by_containment) >= threshold
        ORDER BY 2 DESC, d.ordinal LIMIT most;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.matches IS
    'Internal: look-up and verification. NULL hashes do without bands. One row of NULLs says the generation is not live.';

CREATE FUNCTION lshdb.matches_of(
    generation integer, document text, rows_per_band integer, threshold double precision,
    most bigint DEFAULT NULL, conditions jsonb DEFAULT NULL, by_containment boolean DEFAULT false
) RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    sketch lshdb.sketches := lshdb.sketch_of(generation, document);
    hashes bigint[] := lshdb.bands_of(sketch.signature, sketch.scope, rows_per_band, generation);
BEGIN
    RETURN QUERY
    SELECT * FROM lshdb.matches(
        generation, hashes, sketch.shingles, sketch.confirm, sketch.scope, threshold, most, conditions, document,
        sketch.weights, by_containment
    );
    -- Not an error, which would abort the transaction of a Python caller.
    IF sketch.id IS NULL AND NOT FOUND THEN
        id := document;
        RETURN NEXT;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.matches_of IS
    'Internal: matches for a stored document. NULL rows_per_band does without bands. A NULL similarity says the id is unknown.';

CREATE FUNCTION lshdb.search_tokens(generation record, tokens bigint[], threshold double precision, named jsonb)
RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    sets record := lshdb.shingle(coalesce(tokens, '{}'), generation.shingle_size);
    scope bigint := lshdb.scope_of(generation.id, named, 'Name it, as in scope => %L.');
    hashes bigint[];
BEGIN
    IF scope IS NULL AND named IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'the collection has no scope',
            HINT = 'Filter the rows by their metadata, or give it a scope with lshdb rebuild --scope.';
    END IF;
    threshold := coalesce(threshold, generation.threshold);
    IF threshold >= generation.threshold THEN
        hashes := lshdb.bands_of(
            lshdb.minhash(sets.shingles, generation.bands * generation.rows_per_band), scope, generation.rows_per_band, generation.id
        );
    END IF;
    RETURN QUERY SELECT * FROM lshdb.matches(generation.id, hashes, sets.shingles, sets.confirm, scope, threshold);
END $$;
COMMENT ON FUNCTION lshdb.search_tokens IS 'Internal: sketches tokens and searches for them.';

CREATE FUNCTION lshdb.rules_of(generation record, collection text) RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF generation.unit = 'code' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('the collection %L holds source code, which SQL cannot cut into tokens', collection),
            HINT = 'Use Python or the command line. To search by a stored document, use lshdb.similar_to.';
    ELSIF generation.unit NOT IN ('word', 'char') THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the collection %L holds %ss, not text', collection, generation.unit),
            HINT = 'Pass items as text[], and bytes from Python. To search by a stored document, use lshdb.similar_to.';
    END IF;
    -- The empty object makes it a value in memory, or each use would unpack the stored one again.
    RETURN (SELECT g.rules || '{}' FROM lshdb.generations g WHERE g.id = generation.id);
END $$;
COMMENT ON FUNCTION lshdb.rules_of IS 'Internal: the word rules of a collection of text.';

CREATE FUNCTION lshdb.checked_items(generation record, collection text, items text[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF generation.unit <> 'item' THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the collection %L does not hold items', collection),
            HINT = 'Pass a text. To search by a stored document, use lshdb.similar_to.';
    ELSIF (SELECT g.weighted FROM lshdb.generations g WHERE g.id = generation.id) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('the collection %L holds weighted items, which SQL cannot sketch', collection),
            HINT = 'Use Python or the command line. To search by a stored document, use lshdb.similar_to.';
    END IF;
    RETURN lshdb.item_tokens(items);
END $$;
COMMENT ON FUNCTION lshdb.checked_items IS 'Internal: item_tokens, for a collection of items.';

CREATE FUNCTION lshdb.words(collection text, content text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    rules jsonb := lshdb.rules_of(lshdb.live(collection, NULL), collection);
BEGIN
    RETURN lshdb.without_template(lshdb.all_words(content, rules), rules);
END $$;
COMMENT ON FUNCTION lshdb.words(text, text) IS 'The words of a text that count in a collection.';

CREATE FUNCTION lshdb.search(collection text, query text, threshold double precision DEFAULT NULL, scope jsonb DEFAULT NULL)
RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    generation record := lshdb.live(collection, threshold);
    tokens bigint[] := lshdb.text_tokens(query, generation.unit, lshdb.rules_of(generation, collection));
BEGIN
    RETURN QUERY SELECT * FROM lshdb.search_tokens(generation, tokens, threshold, scope);
END $$;
COMMENT ON FUNCTION lshdb.search(text, text, double precision, jsonb) IS
    'The documents similar to a text, best first. Below the collection''s threshold it does without bands.';

CREATE FUNCTION lshdb.search(collection text, query text[], threshold double precision DEFAULT NULL, scope jsonb DEFAULT NULL)
RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    generation record := lshdb.live(collection, threshold);
BEGIN
    RETURN QUERY SELECT * FROM lshdb.search_tokens(generation, lshdb.checked_items(generation, collection, query), threshold, scope);
END $$;
COMMENT ON FUNCTION lshdb.search(text, text[], double precision, jsonb) IS
    'The documents similar to a set of items, best first. Below the collection''s threshold it does without bands.';

CREATE OR REPLACE FUNCTION lshdb.similar_to(collection text, document text, threshold double precision DEFAULT NULL)
RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    generation record := lshdb.live(collection, threshold);
    rows_per_band integer := CASE WHEN threshold < generation.threshold THEN NULL ELSE generation.rows_per_band END;
BEGIN
    FOR id, similarity, metadata IN
        SELECT * FROM lshdb.matches_of(generation.id, document, rows_per_band, coalesce(threshold, generation.threshold))
    LOOP
        IF similarity IS NOT NULL THEN
            RETURN NEXT;
        ELSIF id IS NOT NULL THEN
            PERFORM lshdb.raise_unknown(collection, document);
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.similar_to IS 'The other documents similar to a stored one, best first.';

CREATE FUNCTION lshdb.compare(a text, b text) RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    first record := lshdb.shingle(lshdb.text_tokens(a, 'word'), 3);
    second record := lshdb.shingle(lshdb.text_tokens(b, 'word'), 3);
BEGIN
    RETURN lshdb.score(first.shingles, first.confirm, NULL, second.shingles, second.confirm, NULL);
END $$;
COMMENT ON FUNCTION lshdb.compare IS 'The Jaccard similarity of two texts, under the default settings.';

CREATE OR REPLACE FUNCTION lshdb.similarity(collection text, id_a text, id_b text) RETURNS double precision
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    generation record := lshdb.live(collection, NULL);
    a lshdb.sketches := lshdb.sketch_of(generation.id, id_a);
    b lshdb.sketches := lshdb.sketch_of(generation.id, id_b);
BEGIN
    IF a.id IS NULL OR b.id IS NULL THEN
        PERFORM lshdb.raise_unknown(collection, CASE WHEN a.id IS NULL THEN id_a ELSE id_b END);
    END IF;
    RETURN coalesce(lshdb.score(a.shingles, a.confirm, a.weights, b.shingles, b.confirm, b.weights), 0);
END $$;
COMMENT ON FUNCTION lshdb.similarity IS 'The exact Jaccard similarity of two stored documents.';

CREATE FUNCTION lshdb.pairs_between(our_id integer, their_id integer, threshold double precision)
RETURNS TABLE (id_a text, id_b text, similarity double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
#variable_conflict use_variable
DECLARE
    ours lshdb.generations := (SELECT g FROM lshdb.generations g WHERE g.id = our_id);
    theirs lshdb.generations := (SELECT g FROM lshdb.generations g WHERE g.id = their_id);
    -- As in Python: the smaller is read, and looked up in the other's bands if they serve.
    swap boolean := threshold < theirs.threshold OR threshold >= ours.threshold AND (
        SELECT (array_agg(name ORDER BY documents, name <> ours.collection))[1] = theirs.collection
        FROM lshdb.collections WHERE name IN (ours.collection, theirs.collection)
    );
    origin bigint := (CASE WHEN swap THEN their_id ELSE our_id END)::bigint << 40;
    probed integer := CASE WHEN swap THEN our_id ELSE their_id END;
    width integer := CASE WHEN swap THEN ours.rows ELSE theirs.rows END;
    length integer := width * CASE WHEN swap THEN ours.bands ELSE theirs.bands END;
    own record;
BEGIN
    IF our_id = their_id THEN
        RAISE invalid_parameter_value USING MESSAGE = 'against names the collection itself', HINT = 'Leave it out.';
    ELSIF (ours.unit, ours.shingle_size, ours.rules, ours.template, ours.language, ours.scope, ours.weighted)
        IS DISTINCT FROM (theirs.unit, theirs.shingle_size, theirs.rules, theirs.template, theirs.language, theirs.scope, theirs.weighted)
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%L and %L differ in unit, weights, shingle size, word rules or scope', ours.collection, theirs.collection),
            HINT = 'Align them with lshdb rebuild.';
    ELSIF ours.weighted AND length > (CASE WHEN swap THEN theirs.bands * theirs.rows ELSE ours.bands * ours.rows END) THEN
        -- SQL cannot make a weighted signature longer, so the one with the longer signatures is read.
        origin := probed::bigint << 40;
        swap := NOT swap;
        probed := CASE WHEN swap THEN our_id ELSE their_id END;
        width := CASE WHEN swap THEN ours.rows ELSE theirs.rows END;
        length := width * CASE WHEN swap THEN ours.bands ELSE theirs.bands END;
        IF threshold < (CASE WHEN swap THEN ours.threshold ELSE theirs.threshold END) THEN
            width := NULL;
        END IF;
    END IF;
    FOR own IN
        SELECT s.signature, s.shingles, s.confirm, s.scope, s.weights, ARRAY(SELECT r.id FROM lshdb.records r WHERE r.sketch = s.id) AS ids
        FROM lshdb.sketches s WHERE s.id >= origin AND s.id < origin + (1::bigint << 40)
    LOOP
        RETURN QUERY
        SELECT CASE WHEN swap THEN m.id ELSE key END, CASE WHEN swap THEN key ELSE m.id END, m.similarity
        FROM lshdb.matches(probed, lshdb.bands_of(
            CASE WHEN cardinality(own.signature) >= length THEN own.signature[:length] ELSE lshdb.minhash(own.shingles, length) END,
            own.scope, width, probed
        ), own.shingles, own.confirm, own.scope, threshold, weights => own.weights) AS m, unnest(own.ids) AS key;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.pairs_between IS 'Internal: the pairs of a document of one generation and one of another.';

CREATE FUNCTION lshdb.pairs(collection text, threshold double precision DEFAULT NULL, against text DEFAULT NULL)
RETURNS TABLE (id_a text, id_b text, similarity double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET jit = off SET work_mem = '64MB' SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    generation record := lshdb.live(collection, threshold);
    other record := lshdb.live(coalesce(against, collection), NULL);
    origin bigint := generation.id::bigint << 40;
    beyond bigint := (generation.id + 1)::bigint << 40;
    width integer := generation.rows_per_band;
    bands integer := generation.bands;
BEGIN
    threshold := coalesce(threshold, generation.threshold);
    IF threshold < least(generation.threshold, other.threshold) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('the bands of %L find only pairs from %s up', collection, least(generation.threshold, other.threshold)),
            HINT = 'Use lshdb pairs --exact, or lower the threshold with lshdb rebuild.';
    ELSIF against IS NOT NULL THEN
        RETURN QUERY SELECT * FROM lshdb.pairs_between(generation.id, other.id, threshold);
        RETURN;
    END IF;
    -- Every pair lies inside a cluster, so nothing else is read.
    RETURN QUERY
    WITH clustered AS MATERIALIZED (
        SELECT m.sketch, m.cluster, s.signature, s.shingles, s.confirm, s.weights
        FROM lshdb.members m JOIN lshdb.sketches s ON s.id = m.sketch
        WHERE m.sketch >= origin AND m.sketch < beyond
    ), owners AS MATERIALIZED (
        SELECT r.sketch, r.ordinal, r.id
        FROM lshdb.members m JOIN lshdb.records r ON r.sketch = m.sketch
        WHERE m.sketch >= origin AND m.sketch < beyond
    ), buckets AS (
        SELECT array_agg(c.sketch) AS sketches
        FROM clustered c, generate_series(0, bands - 1) AS band
        GROUP BY c.cluster, band, array_send(c.signature[band * width + 1 : (band + 1) * width])
        HAVING count(*) > 1
    ), candidates AS (
        SELECT DISTINCT a, b FROM (SELECT DISTINCT sketches FROM buckets) AS d, unnest(sketches) AS a, unnest(sketches) AS b
        WHERE a < b
    ), scored AS MATERIALIZED (
        SELECT a, b, lshdb.score(x.shingles, x.confirm, x.weights, y.shingles, y.confirm, y.weights) AS score
        FROM candidates JOIN clustered x ON x.sketch = a JOIN clustered y ON y.sketch = b
    )
    SELECT CASE WHEN x.ordinal < y.ordinal THEN x.id ELSE y.id END,
           CASE WHEN x.ordinal < y.ordinal THEN y.id ELSE x.id END, score
    FROM scored JOIN owners x ON x.sketch = a JOIN owners y ON y.sketch = b
    WHERE score >= threshold
    UNION ALL
    SELECT x.id, y.id, 1 FROM owners x JOIN owners y ON y.sketch = x.sketch AND y.ordinal > x.ordinal;
END $$;
COMMENT ON FUNCTION lshdb.pairs IS 'Each pair at or above the threshold once, the older document first; or with against, this collection''s.';

CREATE FUNCTION lshdb.cluster_keys(sketches bigint[]) RETURNS TABLE (sketch bigint, key bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN QUERY
    SELECT found.sketch, coalesce(max(found.cluster), found.sketch) FROM (
        SELECT m.sketch, m.cluster FROM lshdb.members m WHERE m.sketch = ANY (sketches)
        UNION ALL SELECT unnest(sketches), NULL
    ) AS found
    GROUP BY found.sketch;
END $$;
COMMENT ON FUNCTION lshdb.cluster_keys IS 'Internal: each sketch once, with its cluster''s id or else its own.';

CREATE FUNCTION lshdb.new_cluster(key bigint) RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
RETURN (((key >> 39) | 1) << 39) | nextval('lshdb.cluster_ids');
COMMENT ON FUNCTION lshdb.new_cluster IS 'Internal: an id in the upper half of the key''s generation, where no sketch has one.';

CREATE FUNCTION lshdb.join_clusters(
    keys bigint[], groups bigint[], arrivals bigint[], ordinals bigint[], names text[], similarities double precision[],
    link_from bigint[], link_to bigint[]
) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    lone record;
    moved record;
BEGIN
    -- A stored sketch outside any cluster has exactly one document.
    SELECT array_agg(r.sketch) AS keys, array_agg(r.ordinal) AS ordinals, array_agg(r.id) AS names INTO lone
    FROM lshdb.records r WHERE r.sketch = ANY (keys);
    WITH parts AS (
        SELECT *, NULL::tid AS stored
        FROM unnest(keys, groups, arrivals, ordinals, names, similarities) AS a (key, grp, size, oldest, name, similarity)
        UNION ALL
        SELECT key, NULL, 1, oldest, name, NULL, NULL FROM unnest(lone.keys, lone.ordinals, lone.names) AS l (key, oldest, name)
        UNION ALL
        -- Backwards, the index meets the newest version first, however many one transaction has left.
        SELECT c.id, NULL, c.size, c.oldest, c.name, NULL, c.ctid FROM unnest(keys) AS key, LATERAL (
            SELECT *, ctid FROM lshdb.components WHERE id >= key AND id <= key ORDER BY id DESC LIMIT 1
        ) AS c
    ), by_key AS (
        SELECT key, max(grp) AS grp, sum(size) AS size, min(ARRAY[lpad(oldest::text, 19, '0'), name COLLATE "C"]) AS first,
               min(name COLLATE "C") AS lowest, max(name COLLATE "C") AS highest, max(similarity) AS similarity, max(stored) AS stored
        FROM parts GROUP BY key
    ), totals AS MATERIALIZED (
        -- The largest cluster keeps its id, so a member is relabelled only when its cluster doubles.
        SELECT coalesce((max(ARRAY[size::bigint, key]) FILTER (WHERE stored IS NOT NULL))[2], lshdb.new_cluster(grp)) AS id,
               sum(size) AS size, min(first) AS first, array_agg(key) AS keys, array_agg(stored) AS stored,
               coalesce(nullif(min(lowest), (min(first))[2]), max(highest)) AS partner,
               CASE WHEN sum(size) > 2 OR min(lowest) = max(highest) THEN NULL WHEN count(*) = 1 THEN 1 ELSE max(similarity) END AS similarity
        FROM by_key GROUP BY grp HAVING sum(size) > 1
    ), placed AS (
        SELECT t.id, t.size, t.first, k.key, k.stored FROM totals t, unnest(t.keys, t.stored) AS k (key, stored)
    ), grown AS (
        UPDATE lshdb.components c SET size = p.size, oldest = p.first[1]::bigint, name = p.first[2], partner = NULL, similarity = NULL
        FROM placed p WHERE c.ctid = p.stored AND p.key = p.id
    ), absorbed AS (
        DELETE FROM lshdb.components c USING placed p WHERE c.ctid = p.stored AND p.key <> p.id
    ), started AS (
        INSERT INTO lshdb.components
        SELECT t.id, t.size, t.first[1]::bigint, t.first[2], CASE WHEN t.similarity IS NOT NULL THEN t.partner END, t.similarity
        FROM totals t WHERE t.id <> ALL (t.keys)
    )
    SELECT array_agg(key) FILTER (WHERE stored IS NULL) AS sketches, array_agg(id) FILTER (WHERE stored IS NULL) AS clusters,
           array_agg(key) FILTER (WHERE stored IS NOT NULL) AS losers, array_agg(id) FILTER (WHERE stored IS NOT NULL) AS winners
    INTO moved FROM placed WHERE key <> id;
    IF moved.losers IS NOT NULL THEN
        UPDATE lshdb.members m SET cluster = a.winner FROM unnest(moved.losers, moved.winners) AS a (loser, winner)
        WHERE m.cluster = a.loser;
    END IF;
    IF moved.sketches IS NOT NULL THEN
        INSERT INTO lshdb.members SELECT * FROM unnest(moved.sketches, moved.clusters);
    END IF;
    IF link_from <> '{}' THEN
        INSERT INTO lshdb.links SELECT * FROM unnest(link_from, link_to);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.join_clusters IS
    'Internal: makes one cluster of each group of keys. For each key: how many documents are about to arrive, the oldest, and the similarity of a link.';

CREATE FUNCTION lshdb.cut_links(sketches bigint[]) RETURNS TABLE (sketch bigint, neighbour bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    DELETE FROM lshdb.members m WHERE m.sketch = ANY (sketches);
    RETURN QUERY DELETE FROM lshdb.links l WHERE l.sketch = ANY (sketches) RETURNING l.sketch, l.other;
    RETURN QUERY DELETE FROM lshdb.links l WHERE l.other = ANY (sketches) RETURNING l.other, l.sketch;
END $$;
COMMENT ON FUNCTION lshdb.cut_links IS 'Internal: takes sketches out of their clusters, and returns what they were linked to.';

CREATE FUNCTION lshdb.roots(nodes integer, firsts integer[], seconds integer[]) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    parents integer[] := ARRAY(SELECT generate_series(1, nodes));
    a integer;
    b integer;
BEGIN
    -- Rem's union-find: a parent never has a higher number than its child.
    FOR edge IN 1 .. coalesce(cardinality(firsts), 0) LOOP
        a := firsts[edge];
        b := seconds[edge];
        WHILE parents[a] <> parents[b] LOOP
            IF parents[a] < parents[b] THEN
                a := a + b; b := a - b; a := a - b;
            END IF;
            nodes := parents[a];
            parents[a] := parents[b];
            a := nodes;
        END LOOP;
    END LOOP;
    FOR node IN 1 .. cardinality(parents) LOOP
        parents[node] := parents[parents[node]];
    END LOOP;
    RETURN parents;
END $$;
COMMENT ON FUNCTION lshdb.roots IS 'Internal: for each node from 1 up, the lowest of its connected component.';

CREATE FUNCTION lshdb.fragment(clusters bigint[], OUT loose bigint[], OUT fragments bigint[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    nodes record;
    edges record;
BEGIN
    SELECT array_agg(m.sketch ORDER BY m.sketch) AS sketches, array_agg(m.cluster ORDER BY m.sketch) AS clusters INTO nodes
    FROM lshdb.members m WHERE m.cluster = ANY (clusters);
    SELECT array_agg(l.sketch) AS firsts, array_agg(l.other) AS seconds INTO edges
    FROM lshdb.links l WHERE l.sketch = ANY (nodes.sketches);
    WITH pieces AS (
        SELECT cluster, array_agg(sketch) AS sketches, row_number() OVER (PARTITION BY cluster ORDER BY count(*) DESC, root) AS rank
        FROM unnest(nodes.sketches, nodes.clusters, lshdb.roots(
            cardinality(nodes.sketches),
            ARRAY(SELECT width_bucket(unnest(edges.firsts), nodes.sketches)),
            ARRAY(SELECT width_bucket(unnest(edges.seconds), nodes.sketches))
        )) AS n (sketch, cluster, root)
        GROUP BY cluster, root
    ), named AS MATERIALIZED (
        SELECT sketches, lshdb.new_cluster(cluster) AS id FROM pieces WHERE rank > 1
    )
    SELECT array_agg(sketch), array_agg(id) INTO loose, fragments FROM named, unnest(sketches) AS sketch;
    IF loose IS NOT NULL THEN
        UPDATE lshdb.members m SET cluster = f.id FROM unnest(loose, fragments) AS f (sketch, id) WHERE m.sketch = f.sketch;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.fragment IS
    'Internal: gives each linked part of these clusters but the largest an id of its own. Returns their sketches and ids.';

CREATE FUNCTION lshdb.count_clusters(clusters bigint[]) RETURNS SETOF lshdb.components
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    -- The padded ordinal lets one aggregate, which Citus can push down, find the oldest document's id.
    RETURN QUERY
    SELECT cluster, size, left(first, 19)::bigint, substr(first, 20), NULL::text, NULL::double precision FROM (
        SELECT m.cluster, count(*) AS size, min(lpad(r.ordinal::text, 19, '0') || r.id) AS first
        FROM lshdb.members m JOIN lshdb.records r ON r.sketch = m.sketch
        WHERE m.cluster = ANY (clusters)
        GROUP BY m.cluster
    ) AS counted;
END $$;
COMMENT ON FUNCTION lshdb.count_clusters IS 'Internal: the size and oldest document of some clusters, from their members.';

CREATE FUNCTION lshdb.leave_clusters(clusters bigint[], ordinals bigint[], split bigint[]) RETURNS bigint[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    stale bigint[];
    dissolved bigint[];
    loose bigint[];
    fragments bigint[];
BEGIN
    WITH losses AS (
        SELECT cluster, count(*) AS size, min(ordinal) AS oldest FROM unnest(clusters, ordinals) AS d (cluster, ordinal) GROUP BY 1
    ), shrunk AS (
        UPDATE lshdb.components c SET size = c.size - l.size
        FROM losses l, LATERAL (
            SELECT ctid FROM lshdb.components WHERE id >= l.cluster AND id <= l.cluster ORDER BY id DESC LIMIT 1
        ) AS newest
        WHERE c.ctid = newest.ctid
        RETURNING c.id, c.size, c.oldest = l.oldest AS lost_oldest
    )
    SELECT array_agg(id) FILTER (WHERE lost_oldest AND size > 1), array_agg(id) FILTER (WHERE size < 2)
    INTO stale, dissolved FROM shrunk;
    IF split <> '{}' THEN
        SELECT * INTO loose, fragments FROM lshdb.fragment(split);
        stale := ARRAY(SELECT DISTINCT unnest(stale || split || fragments));
    END IF;
    IF stale || dissolved IS NOT NULL THEN
        DELETE FROM lshdb.components c WHERE c.id = ANY (stale || dissolved);
    END IF;
    IF stale IS NOT NULL THEN
        WITH counted AS (SELECT * FROM lshdb.count_clusters(stale)),
             kept AS (INSERT INTO lshdb.components SELECT * FROM counted WHERE size > 1)
        SELECT dissolved || array_agg(id) INTO dissolved FROM counted WHERE size < 2;
    END IF;
    IF dissolved IS NOT NULL THEN
        DELETE FROM lshdb.members m WHERE m.cluster = ANY (dissolved);
    END IF;
    RETURN coalesce(loose, '{}');
END $$;
COMMENT ON FUNCTION lshdb.leave_clusters IS
    'Internal: after documents were deleted, given by cluster and ordinal. Returns the sketches that must be linked again.';

CREATE FUNCTION lshdb.milliseconds() RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL SAFE
RETURN (date_part('epoch', clock_timestamp()) * 1000)::bigint;
COMMENT ON FUNCTION lshdb.milliseconds IS 'Internal: the time.';

CREATE FUNCTION lshdb.await_collection(generation integer) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    usual text := current_setting('lock_timeout');
    deadline bigint := lshdb.milliseconds() + nullif(date_part('epoch', usual::interval) * 1000, 0);
    longest integer := date_part('epoch', current_setting('deadlock_timeout')::interval) * 1000 + 500;
    round integer := 200;
BEGIN
    LOOP
        PERFORM setval('lshdb.pause', ((lshdb.milliseconds() + least(round / 10, 100)) << 15) | (generation & 32767));
        BEGIN
            PERFORM set_config('lock_timeout', greatest(least(round, deadline - lshdb.milliseconds()), 1)::text, true);
            PERFORM FROM lshdb.generations g WHERE g.id = generation FOR NO KEY UPDATE;
            PERFORM set_config('lock_timeout', usual, true);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF lshdb.milliseconds() >= deadline THEN
                RAISE;
            END IF;
        END;
        round := least(2 * round, longest);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.await_collection IS 'Internal: waits until no small write holds a collection, and locks it.';

CREATE FUNCTION lshdb.settle_counters(generation integer, revision text) RETURNS SETOF lshdb.generations
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
DECLARE
    clock bigint := coalesce(pg_sequence_last_value('lshdb.ticks'), 0);
BEGIN
    RETURN QUERY
    WITH taken AS (DELETE FROM lshdb.tallies t WHERE t.generation = generation RETURNING *), total AS (
        SELECT sum(t.documents) AS documents, sum(t.sketches) AS sketches, sum(t.loose) AS loose,
               sum(t.removed) AS removed, max(t.tick) AS tick
        FROM taken t
    )
    UPDATE lshdb.generations g
    SET version = g.version + 1, writer_revision = revision, tick = clock,
        next_serial = g.next_serial + coalesce(total.tick - g.tick, 0),
        next_ordinal = g.next_ordinal + coalesce(total.tick - g.tick, 0),
        documents = g.documents + coalesce(total.documents, 0), sketches = g.sketches + coalesce(total.sketches, 0),
        loose = g.loose + coalesce(total.loose, 0), removed = g.removed + coalesce(total.removed, 0)
    FROM total WHERE g.id = generation
    RETURNING g.*;
END $$;
COMMENT ON FUNCTION lshdb.settle_counters IS 'Internal: under a collection''s lock, adds its tallies to its row.';

CREATE FUNCTION lshdb.lock_collection(collection text, given integer, revision text) RETURNS SETOF lshdb.generations
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    wanted integer;
BEGIN
    -- Again, if a rebuild has retired the generation meanwhile.
    LOOP
        SELECT g.id INTO wanted FROM lshdb.generations g
        WHERE (given IS NULL AND g.state = 'live' AND g.collection = collection COLLATE "C")
            OR (g.id = given AND g.state <> 'retired');
        EXIT WHEN NOT FOUND;
        PERFORM FROM lshdb.generations g WHERE g.id = wanted AND g.state <> 'retired' FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND THEN
            RETURN QUERY SELECT * FROM lshdb.settle_counters(wanted, revision);
            EXIT;
        END IF;
        PERFORM lshdb.await_collection(wanted);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.lock_collection IS
    'Internal: locks the live generation of a name, or a given one, against all other writers.';

CREATE FUNCTION lshdb.before_sharing(generation integer) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    WHILE pg_sequence_last_value('lshdb.pause') >> 15 > lshdb.milliseconds() LOOP
        -- One that has written may hold the lock already, and its pause would only hold the batch up.
        EXIT WHEN pg_sequence_last_value('lshdb.pause') >> 15 > lshdb.milliseconds() + 100
            OR pg_sequence_last_value('lshdb.pause') & 32767 <> generation & 32767
            OR current_setting('lshdb.sharing', true) = generation::text;
        PERFORM pg_sleep(0.005);
    END LOOP;
    RETURN set_config('lshdb.sharing', generation::text, true) IS NOT NULL;
END $$;
COMMENT ON FUNCTION lshdb.before_sharing IS 'Internal: lets a waiting batch go first. On Citus it is replaced.';

CREATE FUNCTION lshdb.share_collection(generation integer, revision text) RETURNS lshdb.share
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    shared lshdb.share;
    has_given_way boolean := lshdb.before_sharing(generation);  -- an assignment is quicker than PERFORM
BEGIN
    SELECT id, threshold, bands, rows, successor, packed_serial, loose, tick, nextval('lshdb.ticks') - tick - 1, next_serial, next_ordinal,
           containment
    INTO shared FROM (
        SELECT g.id, g.threshold, g.bands, g.rows, g.successor, g.packed_serial, g.loose, g.tick, g.next_serial, g.next_ordinal,
               g.containment
        FROM lshdb.generations g
        WHERE g.id = generation AND g.state = 'live' AND g.follow IS NULL
            AND (revision IS NULL OR revision = (SELECT version_num FROM lshdb.alembic_version))
        FOR SHARE OF g
    ) AS locked;
    IF shared.ticks_since < 0 THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the sequence lshdb.ticks has been set back',
            HINT = 'Copy the sequences of the lshdb schema along with its tables, or run lshdb vacuum.';
    END IF;
    RETURN shared;
END $$;
COMMENT ON FUNCTION lshdb.share_collection IS
    'Internal: locks a generation against batches. NULLs if it is not live at this revision, or follows a table.';

CREATE FUNCTION lshdb.lock_keys(origin bigint, keys bigint[], sketch bigint, OUT taken integer)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_column
BEGIN
    INSERT INTO lshdb.loose_postings AS l (key, place, sketch) SELECT unnest(keys), origin, lock_keys.sketch
    ON CONFLICT (key, place) DO UPDATE SET sketch = coalesce(l.sketch, excluded.sketch)
    WHERE l.xmin <> pg_current_xact_id()::xid;
    GET DIAGNOSTICS taken = ROW_COUNT;
END $$;
COMMENT ON FUNCTION lshdb.lock_keys IS
    'Internal: locks distinct keys as they come, and counts those not held before. Their rows post the sketch, unless they post another.';

-- Against deadlocks, all take their locks band by band. So one sketch's hashes are in order as they are.
CREATE FUNCTION lshdb.lock_hashes(generation integer, hashes bigint[], of_each_sketch integer DEFAULT 1) RETURNS integer
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
BEGIN
    RETURN lshdb.lock_keys(generation::bigint << 40, ARRAY(
        SELECT lshdb.loose_key(generation, 0, h.hash) FROM unnest(hashes) WITH ORDINALITY AS h (hash, place)
        GROUP BY 1 ORDER BY min((h.place - 1) % of_each_sketch), 1
    ), NULL);
END $$;
COMMENT ON FUNCTION lshdb.lock_hashes IS 'Internal: locks hashes in order: those of ids or of clusters, or those of whole sketches.';

CREATE FUNCTION lshdb.lock_clusters(generation integer, sketches bigint[], OUT members bigint[], OUT keys bigint[])
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    held bigint[] := '{}';
BEGIN
    -- The writer that was waited for may have merged or split them.
    LOOP
        SELECT array_agg(c.sketch), array_agg(c.key) INTO members, keys
        FROM (SELECT key, min(sketch) AS sketch FROM lshdb.cluster_keys(sketches) GROUP BY key) AS c;
        EXIT WHEN keys <@ held;
        PERFORM lshdb.lock_hashes(generation, ARRAY(SELECT lshdb.mix(key) FROM unnest(keys) AS key));
        held := held || keys;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.lock_clusters IS 'Internal: locks the clusters of some sketches. Returns one of them for each key.';

CREATE FUNCTION lshdb.most_loose() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 65536;
COMMENT ON FUNCTION lshdb.most_loose IS 'Internal: from this many rows on, a small write asks for the loose postings to be packed.';

CREATE FUNCTION lshdb.tally(shared lshdb.share, documents integer, sketches integer, loose integer, removed integer)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_column
DECLARE
    is_due boolean;
BEGIN
    INSERT INTO lshdb.tallies
    VALUES (shared.tick + shared.ticks_since + 1, tally.documents, tally.sketches, tally.loose, tally.removed, shared.tick, shared.id);
    -- Now and then they are added up, since no batch may ever come to do it. An older snapshot could fail on them.
    IF (shared.tick + shared.ticks_since) % 251 = 0 AND current_setting('transaction_isolation') = 'read committed' THEN
        WITH taken AS (
            DELETE FROM lshdb.tallies WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM lshdb.tallies WHERE generation = shared.id AND tick > 0 FOR UPDATE SKIP LOCKED
            ))
            RETURNING *
        )
        INSERT INTO lshdb.tallies
        SELECT max(tick), sum(documents), sum(sketches), sum(loose), sum(removed), shared.tick, shared.id FROM taken
        RETURNING shared.loose + loose >= lshdb.most_loose() INTO is_due;
    END IF;
    RETURN is_due;
END $$;
COMMENT ON FUNCTION lshdb.tally IS 'Internal: notes what a small write adds to the counters. True if packing is due.';

CREATE FUNCTION lshdb.crowd_size() RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN 256;
COMMENT ON FUNCTION lshdb.crowd_size IS 'Internal: a bucket with more sketches is a crowd, until it has fewer than half as many.';

CREATE FUNCTION lshdb.spend(effort bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    remaining bigint := nullif(current_setting('lshdb.effort', true), '')::bigint - effort;
BEGIN
    IF remaining < 0 THEN
        RAISE SQLSTATE 'LS002' USING MESSAGE = 'this write is quicker as a batch';
    END IF;
    PERFORM set_config('lshdb.effort', remaining::text, true);
END $$;
COMMENT ON FUNCTION lshdb.spend IS 'Internal: gives up after the number of comparisons in lshdb.effort, if that is set.';

CREATE FUNCTION lshdb.link_to(
    shared lshdb.share, own lshdb.sketches, candidates bigint[], INOUT others bigint[], INOUT keys bigint[]
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    step integer := 1;
    trying bigint[];
    joined record;
BEGIN
    -- One match is enough for a cluster, so a few of each are tried at a time. Its other members are passed over
    -- only once it is locked, and can no longer split.
    WHILE candidates <> '{}' LOOP
        SELECT array_agg(sketch) FILTER (WHERE rank <= step), array_agg(sketch) FILTER (WHERE rank > step)
        INTO trying, candidates FROM (
            SELECT sketch, row_number() OVER (PARTITION BY key ORDER BY sketch) AS rank
            FROM lshdb.cluster_keys(candidates) WHERE key <> ALL (keys)
        ) AS ranked;
        EXIT WHEN trying IS NULL;
        trying := ARRAY(
            SELECT s.id FROM lshdb.sketches s
            WHERE s.id = ANY (trying) AND s.scope IS NOT DISTINCT FROM own.scope
                AND lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) >= shared.threshold
        );
        IF trying <> '{}' THEN
            joined := lshdb.lock_clusters(shared.id, trying);
            others := others || joined.members;
            keys := keys || joined.keys;
        END IF;
        step := least(8 * step, 1 << 24);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.link_to IS
    'Internal: locks the clusters that a sketch matches among some candidates. Adds a match, and the key, of each.';

CREATE FUNCTION lshdb.sketches_in(generation integer, hashes bigint[], first bigint, last bigint) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(SELECT DISTINCT sketch FROM lshdb.look_up(generation, 0, hashes, first, last, NULL) ORDER BY 1);
END $$;
COMMENT ON FUNCTION lshdb.sketches_in IS 'Internal: the sketches of some buckets, within a range of ids.';

CREATE FUNCTION lshdb.windows(shared lshdb.share) RETURNS TABLE (first bigint, last bigint)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
DECLARE
    origin bigint := shared.id::bigint << 40;
BEGIN
    last := origin - 1;
    WHILE last < origin + shared.next_serial + shared.ticks_since LOOP
        first := last + 1;
        last := first + greatest(lshdb.crowd_size(), 15 * (first - origin));
        last := CASE WHEN last < origin + shared.next_serial + shared.ticks_since THEN last ELSE origin + (1::bigint << 40) - 1 END;
        RETURN NEXT;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.windows IS 'Internal: growing ranges of sketch ids, in which to read a crowd oldest first.';

CREATE FUNCTION lshdb.unsettled(generation integer, hashes bigint[], keys bigint[]) RETURNS bigint[]
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
#variable_conflict use_variable
DECLARE
    crowds record;
    joined bigint[];
BEGIN
    SELECT array_agg(c.hash) AS hashes, array_agg(c.delegate) AS delegates INTO crowds
    FROM lshdb.crowds c WHERE c.hash = ANY (hashes) AND c.generation = generation;
    joined := ARRAY(SELECT sketch FROM lshdb.cluster_keys(coalesce(crowds.delegates, '{}')) WHERE key = ANY (keys));
    RETURN ARRAY(SELECT hash FROM unnest(crowds.hashes, crowds.delegates) AS c (hash, delegate) WHERE (delegate = ANY (joined)) IS NOT TRUE);
END $$;
COMMENT ON FUNCTION lshdb.unsettled IS 'Internal: the crowds among some buckets that have no delegate in these clusters.';

CREATE FUNCTION lshdb.link_through_crowds(
    shared lshdb.share, own lshdb.sketches, hashes bigint[], INOUT others bigint[], INOUT keys bigint[], OUT compared bigint
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    crowded bigint[];
    candidates bigint[];
    part record;
BEGIN
    SELECT coalesce(array_agg(c.hash), '{}'), array_agg(c.delegate) FILTER (WHERE c.delegate IS NOT NULL) INTO crowded, candidates
    FROM lshdb.crowds c WHERE c.hash = ANY (hashes) AND c.generation = shared.id;
    candidates := candidates || lshdb.sketches_in(
        shared.id, ARRAY(SELECT hash FROM unnest(hashes) AS hash WHERE hash <> ALL (crowded)),
        shared.id::bigint << 40, ((shared.id + 1)::bigint << 40) - 1
    );
    SELECT * INTO others, keys FROM lshdb.link_to(shared, own, candidates, others, keys);
    compared := cardinality(candidates);
    IF crowded = '{}' THEN
        RETURN;
    END IF;
    FOR part IN SELECT * FROM lshdb.windows(shared) LOOP
        crowded := lshdb.unsettled(shared.id, crowded, keys);
        EXIT WHEN crowded = '{}';
        candidates := lshdb.sketches_in(shared.id, crowded, part.first, part.last);
        SELECT * INTO others, keys FROM lshdb.link_to(shared, own, candidates, others, keys);
        compared := compared + cardinality(candidates);
    END LOOP;
    -- Last, since a split adds to them until the delegate's cluster is locked.
    candidates := ARRAY(SELECT unnest(c.outsiders) FROM lshdb.crowds c WHERE c.hash = ANY (hashes) AND c.generation = shared.id);
    SELECT * INTO others, keys FROM lshdb.link_to(shared, own, candidates, others, keys);
END $$;
COMMENT ON FUNCTION lshdb.link_through_crowds IS 'Internal: link_to, for the members of some buckets, which may be crowded.';

CREATE FUNCTION lshdb.add_outsider(generation integer, hashes bigint[], sketch bigint) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
BEGIN
    UPDATE lshdb.crowds c SET (delegate, outsiders) = (
        SELECT CASE WHEN has_room THEN c.delegate END, CASE WHEN has_room THEN c.outsiders || sketch ELSE '{}' END
        FROM (SELECT c.delegate <> sketch AND cardinality(c.outsiders) < lshdb.crowd_size() AS has_room) AS room
    )
    WHERE c.hash = ANY (hashes) AND c.generation = generation AND c.delegate IS NOT NULL AND sketch <> ALL (c.outsiders);
END $$;
COMMENT ON FUNCTION lshdb.add_outsider IS 'Internal: a sketch of these crowds may lie outside their delegate''s cluster.';

CREATE FUNCTION lshdb.enter_crowds(generation integer, own bigint, hashes bigint[], keys bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_column
DECLARE
    origin bigint := generation::bigint << 40;
    members record;
    strangers bigint[];
BEGIN
    PERFORM lshdb.add_outsider(generation, lshdb.unsettled(generation, hashes, keys), own);
    -- A crowd without a delegate may get this sketch for one, but not if it has matched nothing.
    hashes := ARRAY(
        SELECT unnest(hashes) EXCEPT SELECT hash FROM lshdb.crowds
        WHERE hash = ANY (hashes) AND generation = enter_crowds.generation AND (delegate IS NOT NULL OR keys = '{}')
    );
    SELECT array_agg(hash) AS hashes, array_agg(sketch) AS sketches INTO members FROM (
        SELECT *, count(*) OVER (PARTITION BY hash) AS size
        FROM lshdb.look_up(generation, 0, hashes, origin, origin + (1::bigint << 40) - 1, NULL) WHERE sketch <> own
    ) AS found
    WHERE size >= lshdb.crowd_size();
    IF members.hashes IS NOT NULL THEN
        strangers := ARRAY(SELECT sketch FROM lshdb.cluster_keys(members.sketches) WHERE key <> ALL (keys));
        INSERT INTO lshdb.crowds (hash, generation, delegate, outsiders)
        SELECT hash, enter_crowds.generation, CASE WHEN are_few THEN own END, CASE WHEN are_few THEN outsiders ELSE '{}' END FROM (
            SELECT hash, coalesce(array_agg(sketch) FILTER (WHERE sketch IN (SELECT unnest(strangers))), '{}') AS outsiders
            FROM unnest(members.hashes, members.sketches) AS m (hash, sketch) GROUP BY hash
        ) AS summed, LATERAL (SELECT cardinality(outsiders) <= lshdb.crowd_size() AS are_few) AS few
        ON CONFLICT (hash, generation) DO UPDATE SET delegate = excluded.delegate, outsiders = excluded.outsiders;
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.enter_crowds IS 'Internal: counts a new sketch, which joins these keys, into its buckets'' crowds.';

CREATE FUNCTION lshdb.leave_crowds(generation integer, hashes bigint[], sketches bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
DECLARE
    origin bigint := generation::bigint << 40;
    fewest integer := lshdb.crowd_size() / 2;
BEGIN
    DELETE FROM lshdb.crowds c WHERE c.hash = ANY (hashes) AND c.generation = generation AND fewest > (
        SELECT count(*) FROM lshdb.look_up(generation, 0, ARRAY[c.hash], origin, origin + (1::bigint << 40) - 1, fewest)
    );
    UPDATE lshdb.crowds c
    SET delegate = CASE WHEN c.delegate <> ALL (sketches) THEN c.delegate END,
        outsiders = ARRAY(SELECT o FROM unnest(c.outsiders) AS o WHERE c.delegate <> ALL (sketches) AND o <> ALL (sketches))
    WHERE c.hash = ANY (hashes) AND c.generation = generation AND (c.outsiders || c.delegate) && sketches;
END $$;
COMMENT ON FUNCTION lshdb.leave_crowds IS 'Internal: these sketches have left these buckets.';

CREATE FUNCTION lshdb.bridge(shared lshdb.share, ends bigint[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    reached bigint[] := ends[:1];
    own lshdb.sketches;
    hashes bigint[];
    matched bigint[];
BEGIN
    ends := ends[2:];
    WHILE ends <> '{}' AND reached <> '{}' LOOP
        PERFORM lshdb.spend(cardinality(ends));
        SELECT * INTO own FROM lshdb.sketches s WHERE s.id = reached[1];
        hashes := lshdb.bands_of(own.signature, own.scope, shared.rows, shared.id);
        matched := ARRAY(
            SELECT s.id FROM lshdb.sketches s
            WHERE s.id = ANY (ends) AND lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) >= shared.threshold
                AND lshdb.bands_of(s.signature, s.scope, shared.rows, shared.id) && hashes
        );
        INSERT INTO lshdb.links SELECT unnest(matched), own.id;
        reached := reached[2:] || matched;
        ends := ARRAY(SELECT unnest(ends) EXCEPT SELECT unnest(matched));
    END LOOP;
    RETURN ends = '{}';
END $$;
COMMENT ON FUNCTION lshdb.bridge IS 'Internal: links the neighbours of a removed sketch to each other. True if that joins them all.';

CREATE FUNCTION lshdb.relink(shared lshdb.share, loose bigint[]) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    own lshdb.sketches;
    joined record;
BEGIN
    PERFORM lshdb.spend(100 * cardinality(loose));
    FOR own IN SELECT * FROM lshdb.sketches s WHERE s.id = ANY (loose) LOOP
        PERFORM lshdb.add_outsider(shared.id, lshdb.bands_of(own.signature, own.scope, shared.rows, shared.id), own.id);
    END LOOP;
    FOR own IN SELECT * FROM lshdb.sketches s WHERE s.id = ANY (loose) LOOP
        joined := lshdb.link_through_crowds(
            shared, own, lshdb.bands_of(own.signature, own.scope, shared.rows, shared.id), '{}',
            ARRAY(SELECT key FROM lshdb.cluster_keys(ARRAY[own.id]))
        );
        PERFORM lshdb.spend(joined.compared);
        IF joined.others <> '{}' THEN
            PERFORM lshdb.join_clusters(
                joined.keys, array_fill(own.id, ARRAY[cardinality(joined.keys)]), NULL, NULL, NULL, NULL,
                array_fill(own.id, ARRAY[cardinality(joined.others)]), joined.others
            );
        END IF;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.relink IS 'Internal: after a split, joins the smaller fragments to whatever they still match.';

CREATE FUNCTION lshdb.drop_sketches(
    generation integer, rows_per_band integer, packed_serial bigint, suspects bigint[], OUT gone bigint[], OUT packed integer
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
#variable_conflict use_variable
DECLARE
    origin bigint := generation::bigint << 40;
    first_loose bigint := origin + packed_serial;
    tag bigint := (generation & 32767)::bigint << 48;
    has_crowds boolean := EXISTS (
        SELECT FROM lshdb.crowds c WHERE c.hash BETWEEN tag AND tag + 281474976710655 AND c.generation = generation
    );
    containment boolean;
    loose record;
    hashes bigint[];
BEGIN
    gone := ARRAY(
        SELECT s.id FROM lshdb.sketches s
        WHERE s.id = ANY (suspects) AND NOT EXISTS (SELECT FROM lshdb.records r WHERE r.sketch = s.id) ORDER BY 1
    );
    packed := width_bucket(first_loose - 1, gone);
    IF packed > 0 THEN
        INSERT INTO lshdb.removed SELECT unnest(gone[:packed]);
    END IF;
    IF packed < cardinality(gone) THEN
        containment := (SELECT g.containment FROM lshdb.generations g WHERE g.id = generation);
        SELECT array_agg(k.key) AS keys, array_agg(k.id) AS sketches INTO loose FROM (
            -- Not the row itself, which on Citus has its shard's type.
            SELECT (own).id, unnest(lshdb.loose_keys(generation, lshdb.sketch_hashes(own, rows_per_band, generation), own, containment)) AS key
            FROM (SELECT ROW(s.*)::lshdb.sketches AS own FROM lshdb.sketches s WHERE s.id = ANY (gone[packed + 1:]) OFFSET 0) AS stored
        ) AS k;
        -- A lock's row stays, as a witness for older snapshots.
        UPDATE lshdb.loose_postings l SET sketch = NULL FROM unnest(loose.keys, loose.sketches) AS g (key, sketch)
        WHERE l.key = g.key AND l.place = origin AND l.sketch = g.sketch;
        DELETE FROM lshdb.loose_postings l USING unnest(loose.keys, loose.sketches) AS g (key, sketch)
        WHERE l.key = g.key AND l.place = g.sketch;
    END IF;
    IF has_crowds AND gone <> '{}' THEN
        hashes := ARRAY(
            SELECT DISTINCT unnest(lshdb.bands_of(s.signature, s.scope, rows_per_band, generation)) FROM lshdb.sketches s WHERE s.id = ANY (gone)
        );
        PERFORM lshdb.leave_crowds(generation, hashes, gone);
    END IF;
    IF gone <> '{}' THEN
        DELETE FROM lshdb.sketches s WHERE s.id = ANY (gone);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.drop_sketches IS
    'Internal: deletes those that no document uses, with their postings. Returns them sorted, and how many were in runs.';

CREATE FUNCTION lshdb.hashes_of(shared lshdb.share, sketch bigint) RETURNS bigint[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    stored lshdb.sketches;
BEGIN
    SELECT * INTO stored FROM lshdb.sketches s WHERE s.id = sketch;
    RETURN CASE WHEN FOUND THEN lshdb.sketch_hashes(stored, shared.rows, shared.id) END;
END $$;
COMMENT ON FUNCTION lshdb.hashes_of IS 'Internal: sketch_hashes of a stored sketch.';

CREATE FUNCTION lshdb.id_hash(id text) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN hashtextextended(id COLLATE "C", 0);
COMMENT ON FUNCTION lshdb.id_hash IS 'Internal: the hash by which an id is locked.';

CREATE FUNCTION lshdb.lock_document(shared lshdb.share, id text) RETURNS lshdb.records
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    stored lshdb.records;
    locked integer := lshdb.lock_keys(shared.id::bigint << 40, ARRAY[lshdb.loose_key(shared.id, 0, lshdb.id_hash(id))], NULL);
BEGIN
    SELECT * INTO stored FROM lshdb.records r WHERE r.id = lock_document.id COLLATE "C" AND r.generation = shared.id;
    RETURN stored;
END $$;
COMMENT ON FUNCTION lshdb.lock_document IS 'Internal: locks an id, and returns its document or NULLs.';

CREATE FUNCTION lshdb.lock_ahead(revision text, generation integer, ids text[], hashes bigint[]) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    shared lshdb.share := lshdb.share_collection(generation, revision);
    sketch bigint;
BEGIN
    IF shared.id IS NOT NULL THEN
        PERFORM lshdb.lock_hashes(generation, ARRAY(SELECT lshdb.id_hash(unnest(ids))));
        FOR sketch IN SELECT r.sketch FROM lshdb.records r WHERE r.id = ANY (ids COLLATE "C") AND r.generation = generation LOOP
            hashes := hashes || lshdb.hashes_of(shared, sketch);
        END LOOP;
        PERFORM lshdb.lock_hashes(generation, hashes, shared.bands + 1), lshdb.tally(shared, 0, 0, cardinality(hashes), 0);
    END IF;
    RETURN true;
END $$;
COMMENT ON FUNCTION lshdb.lock_ahead IS 'Internal: before several writes, takes their locks in one order, against deadlocks.';

CREATE FUNCTION lshdb.tell_rebuild(successor integer, ids text[]) RETURNS void
LANGUAGE plpgsql VOLATILE STRICT PARALLEL UNSAFE AS $$
BEGIN
    INSERT INTO lshdb.rebuild_queue (generation, key) SELECT successor, unnest(ids) ON CONFLICT DO NOTHING;
END $$;
COMMENT ON FUNCTION lshdb.tell_rebuild IS 'Internal: if a collection is being rebuilt, these documents must be copied again.';

CREATE FUNCTION lshdb.delete_document(shared lshdb.share, old lshdb.records) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    key bigint := old.sketch;
    dropped record;
    ends bigint[];
    loose bigint[];
BEGIN
    IF old.sketch <> shared.id::bigint << 40 THEN
        key := (lshdb.lock_clusters(shared.id, ARRAY[old.sketch])).keys[1];
    END IF;
    DELETE FROM lshdb.records r WHERE r.id = old.id AND r.generation = shared.id AND r.sketch = old.sketch;
    dropped := lshdb.drop_sketches(shared.id, shared.rows, shared.packed_serial, ARRAY[old.sketch]);
    IF key <> old.sketch THEN
        IF dropped.gone <> '{}' THEN
            ends := ARRAY(SELECT neighbour FROM lshdb.cut_links(dropped.gone) ORDER BY 1);
        END IF;
        loose := lshdb.leave_clusters(
            ARRAY[key], ARRAY[old.ordinal], CASE WHEN cardinality(ends) > 1 AND NOT lshdb.bridge(shared, ends) THEN ARRAY[key] END
        );
        IF loose <> '{}' THEN
            PERFORM lshdb.relink(shared, loose);
        END IF;
    END IF;
    RETURN lshdb.tally(shared, -1, -cardinality(dropped.gone), shared.bands + 3, dropped.packed);
END $$;
COMMENT ON FUNCTION lshdb.delete_document IS 'Internal: for a document whose id and bands are locked. True if packing is due.';

CREATE FUNCTION lshdb.original_of(
    shared lshdb.share, new lshdb.records, own lshdb.sketches, candidates bigint[], conditions jsonb,
    OUT id text, OUT similarity double precision, OUT candidate bigint
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    done integer := 0;
    trying bigint[];
BEGIN
    WHILE done < cardinality(candidates) LOOP
        trying := candidates[done + 1 : 8 * done + 4];
        done := 8 * done + 4;
        FOR candidate, similarity IN
            SELECT s.id, lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) FROM lshdb.sketches s
            WHERE s.id = ANY (trying) AND s.scope IS NOT DISTINCT FROM own.scope ORDER BY s.id
        LOOP
            CONTINUE WHEN similarity < shared.threshold;
            SELECT r.id INTO id FROM lshdb.records r
            WHERE r.sketch = candidate AND r.id <> new.id AND lshdb.meets(r.metadata, r.added_at, r.updated_at, conditions) IS NOT FALSE
            ORDER BY r.ordinal LIMIT 1;
            IF FOUND THEN
                RETURN;
            END IF;
        END LOOP;
    END LOOP;
    similarity := NULL;
END $$;
COMMENT ON FUNCTION lshdb.original_of IS 'Internal: the oldest other document of the first of some sorted sketches that matches.';

CREATE FUNCTION lshdb.original_in_crowds(
    shared lshdb.share, new lshdb.records, own lshdb.sketches, hashes bigint[], conditions jsonb,
    OUT id text, OUT similarity double precision
) LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
DECLARE
    first bigint := shared.id::bigint << 40;
    last bigint := first + (1::bigint << 40) - 1;
    most bigint := lshdb.crowd_size();
    sample bigint[];
    original record;
BEGIN
    -- A sample usually holds a match, and then only older sketches are left to look at.
    LOOP
        sample := ARRAY(SELECT sketch FROM lshdb.look_up(shared.id, 0, hashes, first, last, most));
        original := lshdb.original_of(
            shared, new, own, ARRAY(SELECT DISTINCT s FROM unnest(sample) AS s WHERE s <> own.id ORDER BY 1), conditions
        );
        IF original.id IS NOT NULL THEN
            id := original.id;
            similarity := original.similarity;
            last := original.candidate - 1;
        END IF;
        EXIT WHEN cardinality(sample) < most;
        most := most * CASE WHEN original.id IS NULL THEN 16 ELSE 2 END;
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.original_in_crowds IS 'Internal: original_of, for the members of buckets that may be too large to read.';

CREATE FUNCTION lshdb.is_unchanged(old lshdb.records, new lshdb.records, content_digest bytea) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN old.digest <> '00000000-0000-0000-0000-000000000000' AND (
    old.digest = new.digest OR old.metadata::text = new.metadata::text
    AND (substr(uuid_send(old.digest), 1, 8) IN (substr(uuid_send(new.digest), 1, 8), content_digest) OR old.text = new.text)
);
COMMENT ON FUNCTION lshdb.is_unchanged IS 'Internal: SQL and Python make different digests, so it is not enough to compare those.';

CREATE FUNCTION lshdb.write(
    revision text, new lshdb.records, content_digest bytea, own lshdb.sketches, hashes bigint[], originals jsonb,
    effort text DEFAULT '', OUT status text, OUT duplicate_of text, OUT similarity double precision, OUT needs_packing boolean
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    shared lshdb.share := lshdb.share_collection(new.generation, revision);
    origin bigint := new.generation::bigint << 40;
    old lshdb.records;
    posted integer;  -- how many of its hashes' locks it has taken with its sketch
    loose bigint[];  -- the keys of its hashes
    nearby bigint[];
    is_alone boolean;  -- whether no other sketch shares a hash with it
    is_busy boolean;  -- whether its buckets hold enough sketches that one may be a crowd
    others bigint[];
    keys bigint[];
    closeness double precision;  -- to a sole match that is in no cluster yet
BEGIN
    IF shared.id IS NULL THEN
        RETURN;
    END IF;
    old := lshdb.lock_document(shared, new.id);
    own.id := origin + shared.next_serial + shared.ticks_since;
    FOR place IN 1 .. cardinality(hashes) LOOP
        loose[place] := lshdb.loose_key(shared.id, 0, hashes[place]);
    END LOOP;
    IF old.id IS NULL THEN
        posted := lshdb.lock_keys(origin, loose, own.id);
    ELSIF lshdb.is_unchanged(old, new, content_digest) THEN
        status := 'unchanged';
        needs_packing := lshdb.tally(shared, 0, 0, 1, 0);
        RETURN;
    ELSE
        PERFORM lshdb.lock_hashes(shared.id, hashes || lshdb.hashes_of(shared, old.sketch), shared.bands + 1);
        posted := 0;
    END IF;
    -- lshdb.look_up, less what this does not need: a removed sketch matches nothing.
    nearby := ARRAY(
        SELECT l.sketch FROM lshdb.loose_postings l
        WHERE l.key = ANY (loose) AND l.sketch <> own.id AND l.sketch >> 40 = shared.id
        UNION ALL
        SELECT unnest(lshdb.entries_between(p.entries, q.origin, q.origin + q.span)) - q.origin + q.base
        FROM (
            SELECT r.base, r.span, (r.id << 28) | (r.key >> r.shift) AS slot, r.key << r.width AS origin FROM (
                SELECT r.id, r.base, r.span, r.shift, r.width, unnest(loose[:shared.bands]) & 281474976710655 AS key
                FROM lshdb.runs r WHERE r.generation = shared.id AND r.kind = 0 AND r.state = 'live'
            ) AS r OFFSET 0
        ) AS q JOIN lshdb.postings p ON p.slot = q.slot
        LIMIT lshdb.crowd_size()
    );
    is_alone := cardinality(nearby) = 0;
    new.sketch := CASE WHEN loose IS NULL THEN origin ELSE own.id END;

    -- Is the set stored already, and is the document a duplicate?
    IF NOT is_alone THEN
        is_busy := cardinality(nearby) >= lshdb.crowd_size() / 2;
        nearby := CASE WHEN is_busy THEN lshdb.sketches_in(shared.id, hashes[shared.bands + 1:], origin, origin + (1::bigint << 40) - 1)
                       ELSE ARRAY(SELECT DISTINCT unnest(nearby) ORDER BY 1) END;
        SELECT coalesce(min(s.id), own.id) INTO new.sketch FROM lshdb.sketches s
        WHERE s.id = ANY (nearby) AND s.signature = own.signature AND s.shingles = own.shingles
            AND s.confirm = own.confirm AND s.fingerprints IS NOT DISTINCT FROM own.fingerprints AND s.scope IS NOT DISTINCT FROM own.scope
            AND s.weights IS NOT DISTINCT FROM own.weights;
        IF originals IS NOT NULL AND new.sketch IS DISTINCT FROM old.sketch THEN
            IF is_busy THEN
                SELECT o.id, o.similarity INTO duplicate_of, similarity
                FROM lshdb.original_in_crowds(shared, new, own, hashes[:shared.bands], originals) AS o;
            ELSE
                SELECT o.id, o.similarity INTO duplicate_of, similarity
                FROM lshdb.original_of(shared, new, own, nearby, originals) AS o;
            END IF;
        END IF;
        IF posted > 0 AND (duplicate_of IS NOT NULL OR new.sketch <> own.id) THEN
            UPDATE lshdb.loose_postings l SET sketch = NULL WHERE l.key = ANY (loose) AND l.place = origin AND l.sketch = own.id;
        END IF;
        IF duplicate_of IS NOT NULL THEN
            status := 'duplicate';
            needs_packing := lshdb.tally(shared, 0, 0, cardinality(hashes) + 1, 0);
            RETURN;
        END IF;
    END IF;

    new.ordinal := coalesce(old.ordinal, shared.next_ordinal + shared.ticks_since);
    new.updated_at := now();
    new.added_at := coalesce(old.added_at, new.updated_at);
    IF shared.successor IS NOT NULL THEN
        PERFORM lshdb.tell_rebuild(shared.successor, ARRAY[new.id]);
    END IF;
    IF old.id IS NULL THEN
        status := 'added';
    ELSE
        status := 'updated';
        IF new.sketch = old.sketch THEN
            UPDATE lshdb.records r
            SET updated_at = new.updated_at, size = new.size, digest = new.digest, metadata = new.metadata, text = new.text, data = new.data
            WHERE r.id = old.id AND r.generation = shared.id AND r.sketch = old.sketch;
            needs_packing := lshdb.tally(shared, 0, 0, cardinality(hashes) + 1, 0);
            RETURN;
        END IF;
        effort := set_config('lshdb.effort', effort, true);
        needs_packing := lshdb.delete_document(shared, old);
    END IF;

    -- Link it, and store it.
    IF new.sketch = own.id THEN
        IF NOT is_alone THEN
            others := '{}';
            keys := '{}';
            IF is_busy AND originals IS DISTINCT FROM '[]' THEN
                SELECT l.others, l.keys INTO others, keys FROM lshdb.link_through_crowds(shared, own, hashes[:shared.bands], others, keys) AS l;
            ELSIF originals IS DISTINCT FROM '[]' THEN
                SELECT * INTO others, keys FROM lshdb.link_to(shared, own, nearby, others, keys);
            END IF;
            IF is_busy THEN
                PERFORM lshdb.enter_crowds(shared.id, own.id, hashes[:shared.bands], keys);
            END IF;
            IF cardinality(others) = 1 AND others = keys THEN
                SELECT lshdb.score(s.shingles, s.confirm, s.weights, own.shingles, own.confirm, own.weights) INTO closeness
                FROM lshdb.sketches s WHERE s.id = others[1];
            END IF;
            keys := CASE WHEN others = '{}' THEN keys ELSE own.id || keys END;
        END IF;
        INSERT INTO lshdb.sketches VALUES (own.*);
        IF NOT is_alone OR posted < cardinality(hashes) OR shared.containment THEN
            -- The postings that no lock's row holds.
            loose := CASE WHEN posted = 0 THEN '{}' ELSE ARRAY(
                SELECT l.key FROM lshdb.loose_postings l WHERE l.key = ANY (loose) AND l.place = origin AND l.sketch = own.id
            ) END;
            INSERT INTO lshdb.loose_postings (key, place, sketch)
            SELECT key, own.id, own.id FROM unnest(lshdb.loose_keys(shared.id, hashes, own, shared.containment)) AS key
            WHERE key <> ALL (loose);
        END IF;
    ELSIF new.sketch <> origin THEN
        keys := (lshdb.lock_clusters(shared.id, ARRAY[new.sketch])).keys;
    END IF;
    IF cardinality(keys) > 0 THEN
        PERFORM lshdb.join_clusters(
            keys, array_fill(own.id, ARRAY[cardinality(keys)]), '{1}', ARRAY[new.ordinal], ARRAY[new.id], ARRAY[closeness],
            array_fill(own.id, ARRAY[coalesce(cardinality(others), 0)]), coalesce(others, '{}')
        );
    END IF;
    INSERT INTO lshdb.records VALUES (new.*);
    needs_packing := lshdb.tally(
        shared, 1, (new.sketch = own.id)::integer,
        cardinality(hashes) + coalesce(cardinality(own.fingerprints), 0) + cardinality(own.shingles) * shared.containment::integer + 1, 0
    ) OR needs_packing;
END $$;
COMMENT ON FUNCTION lshdb.write IS
    'Internal: adds or replaces a document that has been sketched. A NULL status says that its generation is not live.';

CREATE FUNCTION lshdb.erase(
    revision text, generation integer, id text, effort text DEFAULT '', OUT was_there boolean, OUT needs_packing boolean
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_hashjoin = off SET enable_mergejoin = off
SET enable_memoize = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    shared lshdb.share := lshdb.share_collection(generation, revision);
    old lshdb.records;
BEGIN
    IF shared.id IS NULL THEN
        RETURN;
    END IF;
    old := lshdb.lock_document(shared, id);
    was_there := old.id IS NOT NULL;
    IF was_there THEN
        PERFORM lshdb.lock_hashes(generation, lshdb.hashes_of(shared, old.sketch), shared.bands + 1),
                lshdb.tell_rebuild(shared.successor, ARRAY[id]), set_config('lshdb.effort', effort, true);
        needs_packing := lshdb.delete_document(shared, old);
    ELSE
        needs_packing := lshdb.tally(shared, 0, 0, 1, 0);
    END IF;
END $$;
COMMENT ON FUNCTION lshdb.erase IS 'Internal: removes a document. NULL says that the generation is not live.';

CREATE FUNCTION lshdb.refuse(problem text, hint text) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = problem, HINT = hint;
END $$;
COMMENT ON FUNCTION lshdb.refuse IS 'Internal: the error for bad input.';

CREATE FUNCTION lshdb.writable(collection text, id text) RETURNS record
LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
BEGIN
    IF NOT has_table_privilege('lshdb.generations', 'UPDATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('the role %I may not write to lshdb''s collections', current_user),
            HINT = 'Ask the owner to run: lshdb grant ROLE --write';
    ELSIF id IS NULL OR id !~ '\S' THEN
        PERFORM lshdb.refuse('the id is missing', 'Give each document an id, such as its row''s key.');
    ELSIF octet_length(id) > 2000 THEN
        PERFORM lshdb.refuse('the id is longer than 2000 bytes', 'Use a shorter one, such as its md5().');
    ELSIF EXISTS (
        SELECT FROM lshdb.generations g WHERE g.collection = writable.collection COLLATE "C" AND g.state = 'live' AND g.follow IS NOT NULL
    ) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the collection %L follows a table', collection),
            HINT = 'Change the table, or run lshdb unfollow.';
    END IF;
    RETURN lshdb.live(collection, NULL);
END $$;
COMMENT ON FUNCTION lshdb.writable IS 'Internal: lshdb.live, for a role that may write and an id that can be stored.';

CREATE FUNCTION lshdb.checked_record(id text, body text, size integer, metadata jsonb) RETURNS lshdb.records
LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
DECLARE
    new lshdb.records;
    printed bytea;
BEGIN
    new.metadata := coalesce(nullif(metadata, 'null'), '{}');
    printed := convert_to(new.metadata::text, 'UTF8');
    IF octet_length(body) > 64 << 20 THEN
        PERFORM lshdb.refuse(format('the document %L is over the limit of 64 MiB', id), 'Split it into parts.');
    ELSIF jsonb_typeof(new.metadata) <> 'object' THEN
        PERFORM lshdb.refuse(format('the metadata of %L is no JSON object', id), 'Give one, as jsonb_build_object(''year'', 2020) does.');
    ELSIF octet_length(printed) > 8 << 20 THEN
        PERFORM lshdb.refuse(format('the metadata of %L is over the limit of 8 MiB', id), 'Drop some fields.');
    ELSIF new.metadata @? 'strict $.**{64} ? (@.type() == "object" || @.type() == "array")' THEN
        PERFORM lshdb.refuse(format('the metadata of %L nests deeper than 64 levels', id), 'Flatten it.');
    END IF;
    new.id := id;
    new.text := body;
    new.size := size;
    new.digest := encode(substr(sha256(convert_to(body, 'UTF8')), 1, 8) || substr(sha256(printed), 1, 8), 'hex');
    RETURN new;
END $$;
COMMENT ON FUNCTION lshdb.checked_record IS 'Internal: a document within the limits, as a row that has no place yet.';

CREATE FUNCTION lshdb.write_tokens(
    generation record, new lshdb.records, tokens bigint[], rules jsonb, skip_duplicates boolean,
    OUT status text, OUT duplicate_of text, OUT similarity double precision
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    own lshdb.sketches;
    settings record;
BEGIN
    SELECT g.min_words, g.store_text INTO settings FROM lshdb.generations g WHERE g.id = generation.id;
    SELECT * INTO own.shingles, own.confirm FROM lshdb.shingle(tokens, generation.shingle_size);
    own.scope := lshdb.scope_of(generation.id, new.metadata, 'Give it in the metadata, as in %L.');
    own.signature := lshdb.minhash(own.shingles, generation.bands * generation.rows_per_band);
    IF settings.min_words IS NOT NULL THEN
        own.fingerprints := lshdb.in_scope(
            lshdb.fingerprints(lshdb.without_template(lshdb.all_words(new.text, rules), rules), settings.min_words, rules),
            own.scope
        );
    END IF;
    new.generation := generation.id;
    new.text := CASE WHEN settings.store_text THEN new.text END;
    SELECT w.status, w.duplicate_of, w.similarity INTO status, duplicate_of, similarity FROM lshdb.write(
        NULL, new, NULL, own, lshdb.sketch_hashes(own, generation.rows_per_band, generation.id),
        CASE WHEN skip_duplicates THEN '[]'::jsonb END
    ) AS w;
END $$;
COMMENT ON FUNCTION lshdb.write_tokens IS 'Internal: sketches a document from its tokens, and writes it.';

CREATE FUNCTION lshdb.add(
    collection text, id anycompatible, content text, metadata jsonb DEFAULT '{}', skip_duplicates boolean DEFAULT false,
    OUT status text, OUT duplicate_of text, OUT similarity double precision
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    new lshdb.records := lshdb.checked_record(id::text, coalesce(content, ''), coalesce(length(content), 0), metadata);
    generation record;
    rules jsonb;
BEGIN
    -- Again, if a rebuild has just replaced the generation.
    WHILE status IS NULL LOOP
        generation := lshdb.writable(collection, new.id);
        rules := lshdb.rules_of(generation, collection);
        SELECT * INTO status, duplicate_of, similarity
        FROM lshdb.write_tokens(generation, new, lshdb.text_tokens(new.text, generation.unit, rules), rules, skip_duplicates);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.add(text, anycompatible, text, jsonb, boolean) IS
    'Adds or replaces a text, in the caller''s transaction. The status is added, updated, unchanged or duplicate.';

CREATE FUNCTION lshdb.add(
    collection text, id anycompatible, content text[], metadata jsonb DEFAULT '{}', skip_duplicates boolean DEFAULT false,
    OUT status text, OUT duplicate_of text, OUT similarity double precision
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    items text[] := ARRAY(SELECT DISTINCT item COLLATE "C" FROM unnest(content) AS item WHERE item IS NOT NULL ORDER BY 1);
    new lshdb.records := lshdb.checked_record(id::text, array_to_json(items)::text, cardinality(items), metadata);
    generation record;
BEGIN
    WHILE status IS NULL LOOP
        generation := lshdb.writable(collection, new.id);
        SELECT * INTO status, duplicate_of, similarity
        FROM lshdb.write_tokens(generation, new, lshdb.checked_items(generation, collection, items), NULL, skip_duplicates);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.add(text, anycompatible, text[], jsonb, boolean) IS
    'Adds or replaces a set of items, in the caller''s transaction. The status is added, updated, unchanged or duplicate.';

CREATE FUNCTION lshdb.amend(
    revision text, generation integer, id text, changes jsonb, OUT status text, OUT needs_packing boolean
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET enable_seqscan = off SET jit = off AS $$
DECLARE
    shared lshdb.share := lshdb.share_collection(generation, revision);
    new lshdb.records;
    checked lshdb.records;
    own lshdb.sketches;
    scope bigint;
BEGIN
    IF shared.id IS NULL THEN
        RETURN;
    END IF;
    new := lshdb.lock_document(shared, id);
    IF new.id IS NULL THEN
        status := 'unknown';
        needs_packing := lshdb.tally(shared, 0, 0, 1, 0);
        RETURN;
    END IF;
    checked := lshdb.checked_record(id, '', 0, lshdb.merged(new.metadata, changes));
    new.metadata := checked.metadata;
    IF new.digest <> '00000000-0000-0000-0000-000000000000' THEN
        new.digest := encode(substr(uuid_send(new.digest), 1, 8) || substr(uuid_send(checked.digest), 9), 'hex');
    END IF;
    SELECT * INTO own FROM lshdb.sketches s WHERE s.id = new.sketch;
    own.shingles := coalesce(own.shingles, '{}');
    scope := lshdb.scope_of(generation, new.metadata, 'Leave it as it is, or give another, as in %L.');
    IF scope <> own.scope THEN
        own.fingerprints := lshdb.in_scope(own.fingerprints, scope # own.scope);
        own.scope := scope;
        own.digest := NULL;
    END IF;
    SELECT w.status, w.needs_packing INTO status, needs_packing FROM lshdb.write(
        revision, new, NULL, own, lshdb.sketch_hashes(own, shared.rows, generation), NULL
    ) AS w;
END $$;
COMMENT ON FUNCTION lshdb.amend IS 'Internal: changes a document''s metadata, and with that perhaps its scope.';

CREATE FUNCTION lshdb.remove(collection text, id anycompatible) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    generation record;
    was_there boolean;
BEGIN
    WHILE was_there IS NULL LOOP
        generation := lshdb.writable(collection, id::text);
        was_there := (lshdb.erase(NULL, generation.id, id::text)).was_there;
    END LOOP;
    RETURN was_there;
END $$;
COMMENT ON FUNCTION lshdb.remove IS 'Removes a document, in the caller''s transaction. Returns whether it was there.';
