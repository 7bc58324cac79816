-- From a text to its band hashes, for those who search and write in SQL without Python. It mirrors the package lshdb.sketch,
-- bit for bit, and a property test holds the two equal. The steps, in the order of this file:
--
--   1. A text is normalised and cut into words, by "rules" that are data. sketch/text/rules.py describes their keys.
--   2. Each word is hashed to a 64-bit "token".
--   3. Each few consecutive tokens are hashed to a 32-bit "shingle".
--   4. The set of shingles gives a MinHash signature, and each band of that a hash.
--
-- The server's own lower() and character classes vary with its locale, so the frozen tables of characters.sql are used.

-- A bigint that overflows is an error, so the product is made from the 32-bit halves.
CREATE OR REPLACE FUNCTION lshdb._multiply_add(x bigint, m bigint, c bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (((((x & 4294967295) * (m & 4294967295) + (c & 4294967295)) >> 32)
        + (((x >> 32) * (m & 4294967295)) & 4294967295)
        + (((x & 4294967295) * (m >> 32)) & 4294967295)
        + (c >> 32)) << 32)
    | (((x & 4294967295) * (m & 4294967295) + (c & 4294967295)) & 4294967295);
COMMENT ON FUNCTION lshdb._multiply_add IS 'Internal: x * m + c modulo 2^64. Both halves of m are below 2^31.';

CREATE OR REPLACE FUNCTION lshdb._multiplier() RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN x'5851F42D4C957F2D'::bigint;
COMMENT ON FUNCTION lshdb._multiplier IS 'Internal: the base of every polynomial hash.';

CREATE OR REPLACE FUNCTION lshdb._mix(x bigint) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    -- The masks turn SQL's arithmetic shifts into logical ones.
    x := x # ((x >> 27) & 137438953471);
    x := lshdb._multiply_add(x, x'3C79AC492BA7B653'::bigint, 0);
    x := x # ((x >> 33) & 2147483647);
    x := lshdb._multiply_add(x, x'1C69B3F74AC4AE35'::bigint, 0);
    RETURN x # ((x >> 27) & 137438953471);
END $$;
COMMENT ON FUNCTION lshdb._mix IS 'Internal: scrambles 64 bits, one to one.';

CREATE OR REPLACE FUNCTION lshdb._token(word text) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    letter text;
    point bigint;
    total bigint := 0;
BEGIN
    FOREACH letter IN ARRAY string_to_array(reverse(word), NULL) LOOP
        point := ascii(letter);
        total := lshdb._multiply_add(total, lshdb._multiplier(), point);
    END LOOP;
    RETURN lshdb._mix(total);
END $$;
COMMENT ON FUNCTION lshdb._token IS 'Internal: the 64-bit hash of a word or item.';

-- "harbоur" with a Cyrillic о must match "harbour", while real Russian and Greek words stay as they are. So a letter is
-- changed only where its own word, or the words around it, show that it is out of place. For each alphabet "twins" has two
-- strings: its letters that look Latin, and the Latin letters that they look like.
CREATE OR REPLACE FUNCTION lshdb._undo_lookalikes(content text, twins jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    latin text := E'[A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u024f]';
    greek text := E'[\u0386-\u03ff]';
    cyrillic text := E'[\u0400-\u052f]';
    alien text := E'[\u0386-\u052f]';
    letters text := rtrim(latin, ']') || ltrim(alien, '[') || '+';
    -- The verdicts on a word.
    plain_latin constant integer := 0;
    disguised_latin constant integer := 1;
    foreign_word constant integer := 2;
    twins_alone constant integer := 3;  -- It has no Latin letter, but each of its letters has a Latin twin.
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
            SELECT *, CASE
                WHEN as_latin ~ alien THEN foreign_word
                WHEN as_latin = word THEN plain_latin
                WHEN word ~ latin THEN disguised_latin
                WHEN word IS NOT NULL THEN twins_alone
            END AS verdict
            FROM words
        ), placed AS (
            -- "adjacent" has the verdicts on the two neighbours, and "nearest" the nearest clear verdict on each side. A
            -- verdict is packed below its word's place, so that max and min find it.
            SELECT *, ARRAY[lag(verdict) OVER forwards, lead(verdict) OVER forwards] AS adjacent, ARRAY[
                max(place * 4 + verdict) FILTER (WHERE verdict <> twins_alone) OVER forwards % 4,
                min(place * 4 + verdict) FILTER (WHERE verdict <> twins_alone) OVER (ORDER BY place DESC) % 4
            ] AS nearest
            FROM judged WINDOW forwards AS (ORDER BY place)
        )
        SELECT string_agg(gap || CASE
            WHEN verdict IN (plain_latin, disguised_latin) THEN as_latin
            WHEN verdict = foreign_word AND as_cyrillic ~ ('^' || cyrillic || '+$') THEN as_cyrillic
            WHEN verdict = foreign_word AND as_greek ~ ('^' || greek || '+$') THEN as_greek
            WHEN verdict = twins_alone AND disguised_latin = ANY (nearest) AND (foreign_word = ANY (nearest)) IS NOT TRUE THEN as_latin
            -- A single Cyrillic letter among plain Latin words.
            WHEN verdict = twins_alone AND word ~ ('^' || cyrillic || '$') AND greatest(adjacent[1], adjacent[2]) = plain_latin
                THEN as_latin
            ELSE coalesce(word, '')
        END, '' ORDER BY place) FROM placed
    );
END $$;
COMMENT ON FUNCTION lshdb._undo_lookalikes IS 'Internal: gives letters from another alphabet their twins.';

CREATE OR REPLACE FUNCTION lshdb._normalise(content text, rules jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    replaced jsonb;
    refolded jsonb;
BEGIN
    IF octet_length(content) = length(content) THEN  -- It is all ASCII.
        RETURN lower(content COLLATE "C");
    END IF;
    replaced := rules -> 'replaced';
    -- A character that is newer than Unicode 13 has an upper-case kind. Servers differ in how they would normalise it, so it
    -- is kept as it is, and the stretches between such characters are normalised one by one.
    SELECT string_agg(
        coalesce(newer, '') || coalesce(lshdb._undo_lookalikes(normal, rules -> 'lookalikes'), normal), '' ORDER BY stretch
    ) INTO content
    FROM (
        SELECT stretch, min(letter) FILTER (WHERE kind < ascii('a')) AS newer, normalize(coalesce(
            string_agg(coalesce(replaced ->> letter, letter), '' ORDER BY place) FILTER (WHERE kind >= ascii('a')), ''
        ), NFKC) AS normal
        FROM (
            SELECT *, count(*) FILTER (WHERE kind < ascii('a')) OVER (ORDER BY place) AS stretch
            FROM string_to_table(content, NULL) WITH ORDINALITY AS letters (letter, place),
                 LATERAL (SELECT lshdb._character_kind(ascii(letter)) AS kind) AS kinds
            WHERE kind <> ascii('i')
        ) AS numbered
        GROUP BY stretch
    ) AS stretches;
    content := coalesce((
        SELECT string_agg(coalesce(lshdb._case_folds() ->> letter, letter), '' ORDER BY place)
        FROM string_to_table(content, NULL) WITH ORDINALITY AS letters (letter, place)
    ), '');
    FOR refolded IN SELECT jsonb_array_elements(rules -> 'refolded') LOOP
        content := replace(content, refolded ->> 0, refolded ->> 1);
    END LOOP;
    RETURN content;
END $$;
COMMENT ON FUNCTION lshdb._normalise IS 'Internal: replaces and drops characters, then applies NFKC and case folding.';

CREATE OR REPLACE FUNCTION lshdb._blanked_out(content text, patterns jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    -- Each entry has a pattern for Python, one for SQL, and perhaps a replacement.
    -- Python leaves a space for each character. Three spaces mean the same, since no later rule looks further.
    FOR place IN 0 .. coalesce(jsonb_array_length(patterns), 0) - 1 LOOP
        content := regexp_replace(content, patterns -> place ->> 1, coalesce(patterns -> place ->> 2, '   '), 'g');
    END LOOP;
    RETURN content;
END $$;
COMMENT ON FUNCTION lshdb._blanked_out IS 'Internal: a text in which what matches some patterns has been replaced.';

-- A function's variables take the collation of its arguments, and patterns refuse a nondeterministic one. So the
-- public functions pass a user's text on with the database's own.
CREATE OR REPLACE FUNCTION lshdb._all_words(content text, rules jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    words text[] := '{}';
    word text := '';
    letter text;
    kind integer;
    base integer := ascii('b');  -- the kind of the last character that is not a mark
    symbols integer[];
BEGIN
    content := chr(10) || lshdb._normalise(lshdb._blanked_out(content, rules -> 'tags'), rules);
    content := lshdb._blanked_out(content, rules -> 'blanked');
    content := coalesce(regexp_replace(content, rules ->> 'markup', ' ', 'g'), content);
    -- Letters (l) run together into a word, an unspaced character (u) is a word alone, and a mark (m) stays with its base.
    FOREACH letter IN ARRAY string_to_array(content || ' ', NULL) LOOP
        kind := lshdb._character_kind(ascii(letter)) | 32;  -- in lower case
        IF kind = ascii('s') THEN  -- A symbol is a word alone if it lies in one of the rules' ranges.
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
COMMENT ON FUNCTION lshdb._all_words IS 'Internal: the words of a text, a template''s included.';

CREATE OR REPLACE FUNCTION lshdb._window_hash(tokens bigint[], origin integer, size integer) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    total bigint := 0;
    token bigint;
BEGIN
    FOR place IN REVERSE origin + size - 1 .. origin LOOP
        token := coalesce(tokens[place], 0);
        total := lshdb._multiply_add(total, lshdb._multiplier(), token);
    END LOOP;
    RETURN total;
END $$;
COMMENT ON FUNCTION lshdb._window_hash IS 'Internal: the unmixed hash of some neighbouring tokens.';

-- A template is text that counts for nothing, such as an assignment's prompt. The rules have the hashes of its phrases, by
-- their number of words.
CREATE OR REPLACE FUNCTION lshdb._without_template(words text[], rules jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    tokens bigint[];
BEGIN
    IF NOT rules ? 'template' THEN
        RETURN words;
    END IF;
    tokens := ARRAY(SELECT lshdb._token(word) FROM unnest(words) AS word);
    RETURN ARRAY(
        SELECT word FROM unnest(words) WITH ORDINALITY AS numbered (word, place)
        WHERE place NOT IN (
            SELECT generate_series(origin, origin + size::integer - 1)
            FROM jsonb_each(rules -> 'template') AS phrases (size, hashes),
                 generate_series(1, cardinality(tokens) - size::integer + 1) AS origin
            WHERE hashes @> to_jsonb(lshdb._window_hash(tokens, origin, size::integer))
        )
        ORDER BY place
    );
END $$;
COMMENT ON FUNCTION lshdb._without_template IS 'Internal: the words that lie in no phrase of a template.';

CREATE OR REPLACE FUNCTION lshdb._text_tokens(content text, unit text, rules jsonb DEFAULT lshdb._default_rules()) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    words text[] := lshdb._all_words(content, rules);
BEGIN
    IF cardinality(words) = 0 THEN  -- A text of symbols alone is one word, so that it matches only its copies.
        words := ARRAY(
            SELECT string_agg(letter, '' ORDER BY place)
            FROM string_to_table(lshdb._normalise(content, rules), NULL) WITH ORDINALITY AS letters (letter, place)
            WHERE lshdb._character_kind(ascii(letter)) <> ascii('b')
            HAVING count(*) > 0
        );
    ELSIF unit = 'char' THEN
        words := string_to_array(array_to_string(lshdb._without_template(words, rules), ''), NULL);
    ELSE
        words := lshdb._without_template(words, rules);
    END IF;
    RETURN ARRAY(SELECT lshdb._token(word) FROM unnest(words) AS word);
END $$;
COMMENT ON FUNCTION lshdb._text_tokens IS 'Internal: a token for each word or character; for a wordless text, one.';

CREATE OR REPLACE FUNCTION lshdb.words(content text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN lshdb._all_words(content COLLATE "default", lshdb._default_rules());
END $$;
COMMENT ON FUNCTION lshdb.words(text) IS 'The words of a text, as lshdb sees them under the default settings.';

-- The prefix keeps an item's token apart from that of the same word.
CREATE OR REPLACE FUNCTION lshdb._item_tokens(items text[]) RETURNS bigint[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN ARRAY(SELECT lshdb._token(chr(1) || item) FROM unnest(items) AS item WHERE item IS NOT NULL);
COMMENT ON FUNCTION lshdb._item_tokens IS 'Internal: a token for each item.';

-- A shingle is the high half of a window's hash. A set of up to eight also keeps the low halves, as "confirm", since there
-- one collision would change a score much. Fewer tokens than a window holds still make one shingle.
CREATE OR REPLACE FUNCTION lshdb._shingle(tokens bigint[], size integer, OUT shingles integer[], OUT confirm integer[])
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    hashes bigint[] := '{}';
BEGIN
    FOR origin IN 1 .. greatest(cardinality(tokens) - size + 1, least(cardinality(tokens), 1)) LOOP
        hashes := array_append(hashes, lshdb._mix(lshdb._window_hash(tokens, origin, size)));
    END LOOP;
    shingles := ARRAY(SELECT DISTINCT (hash >> 32)::integer FROM unnest(hashes) AS hash ORDER BY 1);
    confirm := ARRAY(
        SELECT DISTINCT (hash << 32 >> 32)::integer FROM unnest(hashes) AS hash
        WHERE cardinality(shingles) <= 8 ORDER BY 1
    );
END $$;
COMMENT ON FUNCTION lshdb._shingle IS 'Internal: the sorted shingle set, and second hashes if it is small.';

-- Hash function j multiplies a shingle by an odd factor, modulo 2^32. The signature has each function's lowest value.
CREATE OR REPLACE FUNCTION lshdb._minhash(shingles integer[], num_perm integer) RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    RETURN ARRAY(
        SELECT (SELECT (min((factor * shingle) << 32) >> 32)::integer FROM unnest(shingles) AS shingle)
        FROM unnest(ARRAY(SELECT (lshdb._mix(j) >> 32) | 1 FROM generate_series(1, num_perm) AS j)) AS factor
    );
END $$;
COMMENT ON FUNCTION lshdb._minhash IS 'Internal: the MinHash signature of a shingle set.';

-- A band's hash is a polynomial of its number and its values, modulo 2^48, below the generation's tag.
CREATE OR REPLACE FUNCTION lshdb._band_hashes(signature integer[], rows_per_band integer, generation integer) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    hashes bigint[] := '{}';
    total bigint;
    tag bigint := lshdb._hash_tag(generation);
BEGIN
    FOR band IN 1 .. cardinality(signature) / rows_per_band LOOP
        total := band::bigint << 24;
        FOR place IN (band - 1) * rows_per_band + 1 .. band * rows_per_band LOOP
            total := lshdb._hash_bits(total * 32749 + signature[place]);
        END LOOP;
        hashes[band] := tag | total;
    END LOOP;
    RETURN hashes;
END $$;
COMMENT ON FUNCTION lshdb._band_hashes IS 'Internal: the values of bands.hash for a signature.';

-- A sum over the shingles, and so the same in any order. A weight's 64 bits are first mixed into its shingle.
CREATE OR REPLACE FUNCTION lshdb._set_hash(shingles integer[], weights double precision[]) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF weights IS NOT NULL THEN
        shingles := ARRAY(
            SELECT s # bits::bit(32)::integer # (bits << 32)::bit(32)::integer
            FROM unnest(shingles, weights) AS item (s, weight), CAST('x' || encode(float8send(weight), 'hex') AS bit(64)) AS bits
        );
    END IF;
    RETURN lshdb._hash_bits((SELECT sum(((s::bigint * s) >> 27) + s) FROM unnest(shingles) AS s)::bigint);
END $$;
COMMENT ON FUNCTION lshdb._set_hash IS 'Internal: the hash by which a shingle set finds its stored copy.';

-- Winnowing: of each "width" consecutive phrases, the lowest hash is kept. A phrase is as long as makes those span
-- "min_words" words. So two texts that share so many words in a row share a fingerprint.
CREATE OR REPLACE FUNCTION lshdb._fingerprints(words text[], min_words integer, rules jsonb) RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
    tokens bigint[] := ARRAY(SELECT lshdb._token(word) FROM unnest(words) AS word);
    width integer := greatest(1, min_words * coalesce((rules -> 'window_eighths')::integer, 3) / 8);
BEGIN
    RETURN ARRAY(
        SELECT DISTINCT least_hash FROM (
            SELECT place, min(lshdb._hash_bits(lshdb._mix(lshdb._window_hash(tokens, place, min_words - width + 1)) >> 16))
                OVER (ORDER BY place ROWS width - 1 PRECEDING) AS least_hash
            FROM generate_series(1, cardinality(tokens) - min_words + width) AS place
        ) AS windows
        WHERE place >= width ORDER BY 1
    );
END $$;
COMMENT ON FUNCTION lshdb._fingerprints IS 'Internal: the hashes by which passages are found.';
