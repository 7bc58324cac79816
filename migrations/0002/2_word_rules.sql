-- Word rules become a stored setting. A collection of text keeps version 1, which is the empty set of rules.
ALTER TABLE lshdb.generations
    ADD ignore text[] NOT NULL DEFAULT '{}',
    ADD template text[] NOT NULL DEFAULT '{}',
    ADD language text,
    ADD word_rules integer NOT NULL DEFAULT 1,
    ADD rules jsonb NOT NULL DEFAULT '{}';
UPDATE lshdb.generations SET word_rules = 2 WHERE unit IN ('item', 'byte');

CREATE OR REPLACE VIEW lshdb.collections AS
SELECT collection AS name, documents, threshold, unit, shingle_size, bands, rows,
       min_words IS NOT NULL AS passages, min_words, store_text, created_at, ignore, template, language, word_rules
FROM lshdb.generations
WHERE state = 'live';

DROP FUNCTION lshdb.normalise;
DROP FUNCTION lshdb.text_tokens;

CREATE FUNCTION lshdb.default_rules() RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $rules$ SELECT '{"replaced": {"\u00ae": " ", "\u00b2": "^2", "\u00b3": "^3", "\u00b9": "^1", "\u00bc": "1/4", "\u00bd": "1/2", "\u00be": "3/4", "\u0131": "i", "\u0149": "''n", "\u02b9": "''", "\u02bb": "''", "\u02bc": "''", "\u02bd": "''", "\u0374": "''", "\u0640": "", "\u115f": " ", "\u1160": " ", "\u2010": "-", "\u2011": "-", "\u2012": "-", "\u2013": "-", "\u2014": "-", "\u2015": "-", "\u2044": "/", "\u2070": "^0", "\u2074": "^4", "\u2075": "^5", "\u2076": "^6", "\u2077": "^7", "\u2078": "^8", "\u2079": "^9", "\u207b": "-", "\u208b": "-", "\u2120": " ", "\u2122": " ", "\u2150": "1/7", "\u2151": "1/9", "\u2152": "1/10", "\u2153": "1/3", "\u2154": "2/3", "\u2155": "1/5", "\u2156": "2/5", "\u2157": "3/5", "\u2158": "4/5", "\u2159": "1/6", "\u215a": "5/6", "\u215b": "1/8", "\u215c": "3/8", "\u215d": "5/8", "\u215e": "7/8", "\u215f": "1/", "\u2189": "0/3", "\u2212": "-", "\u3164": " ", "\uf076": " ", "\uf0a7": " ", "\uf0a8": " ", "\uf0b7": " ", "\uf0d8": " ", "\uf0fc": " ", "\ufcf2": "\u064e\u0651", "\ufcf3": "\u064f\u0651", "\ufcf4": "\u0650\u0651", "\ufe31": "-", "\ufe32": "-", "\ufe58": "-", "\ufe71": "\u064b", "\ufe77": "\u064e", "\ufe79": "\u064f", "\ufe7b": "\u0650", "\ufe7d": "\u0651", "\ufe7f": "\u0652", "\uffa0": " ", "\ud835\udea4": "i"}, "lookalikes": {"cyrillic": ["\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0458\u0455\u0501\u04bb\u051b\u051d\u0410\u0412\u0415\u041a\u041c\u041d\u041e\u0420\u0421\u0422\u0425\u0423\u0406\u0408\u0405", "aeopcyxijsdhqwABEKMHOPCTXYIJS"], "greek": ["\u03bf\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7", "oABEZHIKMNOPTYX"]}, "refolded": [["i\u0307", "i"]], "blanked": [], "markup": "-(?:(?![.$\u00a3\u00a5\u20ac\u20a9\u20b9\u20bd\u0e3f]?[0-9])|(?<=[0-9a-z\u00c0-\u0dff\uac00-\ud7a3)%-]-))|#(?<![a-z]#)|[*/](?:(?![ \\t]?[0-9])|(?<![0-9].)(?<![0-9][ \\t].))|!(?!=)|\\+(?:(?=[-=][-=]|\\+\\+)|(?<=[-=][-=]\\+)|(?<=\\+\\+\\+)|(?<=\\+\\+)(?=\\+)|(?=[ \\t])(?:(?<=[\\n\\r].)|(?<=[\\n\\r][ \\t].)|(?<=[\\n\\r \\t][ \\t][ \\t].)))|=(?:(?===)|(?<===)(?==)|(?<====))|<(?:(?=<<)|(?<=<<)(?=<)|(?<=<<<)|(?=[a-z])(?<![0-9a-z\u00c0-\u0dff\uac00-\ud7a3)%<]<))|>(?:(?=>>)|(?<=>>)(?=>)|(?<=>>>)|(?<=[a-z*/]>)(?![0-9a-z\u00c0-\u0dff\uac00-\ud7a3)%=>])|(?<=[\\n\\r].)|(?<=[\\n\\r][ \\t>].)|(?<=[\\n\\r \\t][ \\t][ \\t].)|(?<=>[ \\t].))|\\.(?:(?![0-9])|(?<![ \\t\\n\\r-]\\.))", "alike": ["\n\r", " \t", "0-9", "a-z", "\u00c0-\u0dff\uac00-\ud7a3)%", "$\u00a3\u00a5\u20ac\u20a9\u20b9\u20bd\u0e3f", "*/", ".", "-", "#", "!", "+", "=", "<", ">"], "symbols": [33, 34, 35, 39, 42, 44, 45, 48, 60, 63, 162, 166, 172, 173, 174, 175, 176, 178, 215, 216, 247, 248, 1014, 1015, 1154, 1155, 1421, 1424, 1542, 1545, 1547, 1548, 1550, 1552, 1758, 1759, 1769, 1770, 1789, 1791, 2038, 2039, 2046, 2048, 2546, 2548, 2554, 2556, 2801, 2802, 2928, 2929, 3059, 3067, 3199, 3200, 3407, 3408, 3449, 3450, 3647, 3648, 3841, 3844, 3859, 3860, 3861, 3864, 3866, 3872, 3892, 3893, 3894, 3895, 3896, 3897, 4030, 4038, 4039, 4045, 4046, 4048, 4053, 4057, 4254, 4256, 5008, 5018, 5741, 5742, 6107, 6108, 6464, 6465, 6622, 6656, 7009, 7019, 7028, 7037, 8240, 8241, 8260, 8261, 8274, 8275, 8314, 8317, 8330, 8333, 8352, 8384, 8448, 8450, 8451, 8455, 8456, 8458, 8468, 8469, 8470, 8473, 8478, 8484, 8485, 8486, 8487, 8488, 8489, 8490, 8494, 8495, 8506, 8508, 8512, 8517, 8522, 8526, 8527, 8528, 8586, 8588, 8592, 8968, 8972, 9001, 9003, 9255, 9280, 9291, 9372, 9450, 9728, 10088, 10132, 10181, 10183, 10214, 10224, 10240, 10241, 10627, 10649, 10712, 10716, 10748, 10750, 11124, 11126, 11158, 11159, 11264, 11493, 11499, 11856, 11858, 11904, 11930, 11931, 12020, 12032, 12246, 12272, 12284, 12292, 12293, 12306, 12308, 12320, 12321, 12342, 12344, 12350, 12352, 12688, 12690, 12694, 12704, 12736, 12772, 12800, 12831, 12842, 12872, 12880, 12881, 12896, 12928, 12938, 12977, 12992, 13312, 19904, 19968, 42128, 42183, 43048, 43052, 43062, 43066, 43639, 43642, 64297, 64298, 65020, 65022, 65122, 65123, 65124, 65127, 65129, 65130, 65284, 65285, 65291, 65292, 65308, 65311, 65372, 65373, 65374, 65375, 65504, 65507, 65508, 65511, 65512, 65519, 65847, 65856, 65913, 65930, 65932, 65935, 65936, 65949, 65952, 65953, 66000, 66045, 67703, 67705, 68296, 68297, 71487, 71488, 73685, 73714, 92988, 92992, 92997, 92998, 113820, 113821, 118784, 119030, 119040, 119079, 119081, 119141, 119146, 119149, 119171, 119173, 119180, 119210, 119214, 119273, 119296, 119362, 119365, 119366, 119552, 119639, 120513, 120514, 120539, 120540, 120571, 120572, 120597, 120598, 120629, 120630, 120655, 120656, 120687, 120688, 120713, 120714, 120745, 120746, 120771, 120772, 120832, 121344, 121399, 121403, 121453, 121461, 121462, 121476, 121477, 121479, 123215, 123216, 123647, 123648, 126124, 126125, 126128, 126129, 126254, 126255, 126704, 126706, 126976, 127232, 127245, 127995, 128000, 130032, 130042, 130048]}'::jsonb $rules$;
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

CREATE FUNCTION lshdb.rules_of(generation record, collection text) RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
BEGIN
    IF generation.unit = 'code' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('the collection %L holds source code, which SQL cannot cut into tokens', collection),
            HINT = 'Search by a stored document with lshdb.similar_to, or from Python or the command line.';
    ELSIF generation.unit NOT IN ('word', 'char') THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('the collection %L holds %ss, not text', collection, generation.unit),
            HINT = 'Pass items as text[], or search by a stored document with lshdb.similar_to.';
    END IF;
    -- The empty object makes it a value in memory, or each use would unpack the stored one again.
    RETURN (SELECT g.rules || '{}' FROM lshdb.generations g WHERE g.id = generation.id);
END $$;
COMMENT ON FUNCTION lshdb.rules_of IS 'Internal: the word rules of a collection of text.';

CREATE FUNCTION lshdb.words(collection text, content text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE AS $$
DECLARE
    rules jsonb := lshdb.rules_of(lshdb.live(collection, NULL), collection);
BEGIN
    RETURN lshdb.without_template(lshdb.all_words(content, rules), rules);
END $$;
COMMENT ON FUNCTION lshdb.words(text, text) IS 'The words of a text that count in a collection.';

CREATE OR REPLACE FUNCTION lshdb.search(collection text, query text, threshold double precision DEFAULT NULL)
RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    generation record := lshdb.live(collection, threshold);
    tokens bigint[] := lshdb.text_tokens(query, generation.unit, lshdb.rules_of(generation, collection));
BEGIN
    RETURN QUERY SELECT * FROM lshdb.search_tokens(generation, tokens, threshold);
END $$;
