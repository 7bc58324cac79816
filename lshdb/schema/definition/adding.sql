-- lshdb.add, lshdb.update and lshdb.remove, for those who write in SQL without Python. They check and sketch a document as
-- Python does. Then they call lshdb._write, lshdb._amend and lshdb._erase, as Python does for a few documents.
--
-- A "generation" is one build of a collection. Those three functions answer NULL if a rebuild has just replaced it. The
-- functions here then try again, with the new generation's settings.

CREATE OR REPLACE FUNCTION lshdb._refuse(problem text, hint text) RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
BEGIN
    RAISE invalid_parameter_value USING MESSAGE = problem, HINT = hint;
END $$;
COMMENT ON FUNCTION lshdb._refuse IS 'Internal: the error for bad input.';

CREATE OR REPLACE FUNCTION lshdb._require_writer() RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
BEGIN
    IF NOT has_table_privilege('lshdb.generations', 'UPDATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('the role %I may not write to lshdb''s collections', current_user),
            HINT = 'Ask the owner to run: lshdb grant ROLE --write';
    END IF;
END $$;
COMMENT ON FUNCTION lshdb._require_writer IS 'Internal: the error for a role that may only read.';

CREATE OR REPLACE FUNCTION lshdb._writable(collection text, id text) RETURNS record
LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
BEGIN
    PERFORM lshdb._require_writer();
    IF id IS NULL OR id COLLATE "default" !~ '[^[:space:]]' THEN
        PERFORM lshdb._refuse('the id is missing', 'Give each document an id, such as its row''s key.');
    ELSIF octet_length(id) > 2000 THEN
        PERFORM lshdb._refuse('the id is longer than 2000 bytes', 'Use a shorter one, such as its md5().');
    ELSIF EXISTS (
        SELECT FROM lshdb.generations g WHERE g.collection = _writable.collection COLLATE "C" AND g.state = 'live' AND g.follow IS NOT NULL
    ) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the collection %L follows a table', collection),
            HINT = 'Change the table, or run lshdb unfollow.';
    END IF;
    RETURN lshdb._live(collection, NULL);
END $$;
COMMENT ON FUNCTION lshdb._writable IS 'Internal: lshdb._live, for a role that may write and an id that can be stored.';

CREATE OR REPLACE FUNCTION lshdb._checked_record(id text, body text, size integer, metadata jsonb) RETURNS lshdb.records
LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
DECLARE
    new lshdb.records;
    printed bytea;
BEGIN
    new.metadata := coalesce(nullif(metadata, 'null'), '{}');
    printed := convert_to(new.metadata::text, 'UTF8');
    IF octet_length(body) > 64 << 20 THEN
        PERFORM lshdb._refuse(format('the document %L is over the limit of 64 MiB', id), 'Split it into parts.');
    ELSIF jsonb_typeof(new.metadata) <> 'object' THEN
        PERFORM lshdb._refuse(format('the metadata of %L is no JSON object', id), 'Give one, as jsonb_build_object(''year'', 2020) does.');
    ELSIF octet_length(printed) > 8 << 20 THEN
        PERFORM lshdb._refuse(format('the metadata of %L is over the limit of 8 MiB', id), 'Drop some fields.');
    ELSIF new.metadata @? 'strict $.**{64} ? (@.type() == "object" || @.type() == "array")' THEN
        PERFORM lshdb._refuse(format('the metadata of %L nests deeper than 64 levels', id), 'Flatten it.');
    END IF;
    new.id := id;
    new.text := body;
    new.size := size;
    -- Eight bytes for the content and eight for the metadata, by which a later write sees whether it changes anything.
    new.digest := encode(substr(sha256(convert_to(body, 'UTF8')), 1, 8) || substr(sha256(printed), 1, 8), 'hex');
    RETURN new;
END $$;
COMMENT ON FUNCTION lshdb._checked_record IS 'Internal: a document within the limits, as a row that has no place yet.';

-- The result is a filter for lshdb._meets. Every document passes an empty one.
CREATE OR REPLACE FUNCTION lshdb._originals(skip_duplicates boolean, since timestamptz) RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL SAFE AS $$
BEGIN
    IF since IS NOT NULL AND skip_duplicates IS NOT TRUE THEN
        PERFORM lshdb._refuse('since says which documents count as originals', 'Give it with skip_duplicates => true.');
    ELSIF since = 'infinity' THEN
        PERFORM lshdb._refuse('no document has been added since infinity', 'Give a time, such as now() - interval ''30 days''.');
    ELSIF since > '-infinity' THEN
        RETURN jsonb_build_array(jsonb_build_object('time', '@added', 'bound', lshdb._instant(since), 'signs', '[0, 1]'::jsonb));
    END IF;
    RETURN CASE WHEN skip_duplicates THEN '[]'::jsonb END;
END $$;
COMMENT ON FUNCTION lshdb._originals IS 'Internal: the documents for which the gate refuses a write; NULL without the gate.';

CREATE OR REPLACE FUNCTION lshdb._write_tokens(
    generation record, new lshdb.records, tokens bigint[], rules jsonb, originals jsonb,
    OUT status text, OUT duplicate_of text, OUT similarity double precision
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    own lshdb.sketches;
    settings record;
BEGIN
    SELECT g.min_words, g.store_text INTO settings FROM lshdb.generations g WHERE g.id = generation.id;
    SELECT * INTO own.shingles, own.confirm FROM lshdb._shingle(tokens, generation.shingle_size);
    own.scope := lshdb._scope_of(generation.id, new.metadata, 'Give it in the metadata, as in %L.');
    own.signature := lshdb._minhash(own.shingles, generation.bands * generation.rows_per_band);
    IF settings.min_words IS NOT NULL THEN
        own.fingerprints := lshdb._in_scope(
            lshdb._fingerprints(lshdb._without_template(lshdb._all_words(new.text, rules), rules), settings.min_words, rules),
            own.scope
        );
    END IF;
    new.generation := generation.id;
    new.text := CASE WHEN settings.store_text THEN new.text END;
    SELECT w.status, w.duplicate_of, w.similarity INTO status, duplicate_of, similarity FROM lshdb._write(
        revision => NULL, token => NULL,  -- The generation has just been looked up, so it need not be confirmed.
        new => new, content_digest => NULL, own => own,
        hashes => lshdb._sketch_hashes(own, generation.rows_per_band, generation.id),
        originals => originals
    ) AS w;
END $$;
COMMENT ON FUNCTION lshdb._write_tokens IS 'Internal: sketches a document from its tokens, and writes it.';

CREATE OR REPLACE FUNCTION lshdb.add(
    collection text, id anycompatible, content text, metadata jsonb DEFAULT '{}', skip_duplicates boolean DEFAULT false,
    since timestamptz DEFAULT NULL, OUT status text, OUT duplicate_of text, OUT similarity double precision
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    new lshdb.records := lshdb._checked_record(id::text, coalesce(content, ''), coalesce(length(content), 0), metadata);
    originals jsonb := lshdb._originals(skip_duplicates, since);
    generation record;
    rules jsonb;
BEGIN
    WHILE status IS NULL LOOP
        generation := lshdb._writable(collection, new.id);
        rules := lshdb._rules_of(generation, collection);
        SELECT * INTO status, duplicate_of, similarity
        FROM lshdb._write_tokens(generation, new, lshdb._text_tokens(new.text COLLATE "default", generation.unit, rules), rules, originals);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.add(text, anycompatible, text, jsonb, boolean, timestamptz) IS
    'Adds or replaces a text, in the caller''s transaction. The status is added, updated, unchanged or duplicate.';

CREATE OR REPLACE FUNCTION lshdb.add(
    collection text, id anycompatible, content text[], metadata jsonb DEFAULT '{}', skip_duplicates boolean DEFAULT false,
    since timestamptz DEFAULT NULL, OUT status text, OUT duplicate_of text, OUT similarity double precision
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    items text[] := ARRAY(SELECT DISTINCT item COLLATE "C" FROM unnest(content) AS item WHERE item IS NOT NULL ORDER BY 1);
    new lshdb.records := lshdb._checked_record(id::text, array_to_json(items)::text, cardinality(items), metadata);
    originals jsonb := lshdb._originals(skip_duplicates, since);
    generation record;
BEGIN
    WHILE status IS NULL LOOP
        generation := lshdb._writable(collection, new.id);
        SELECT * INTO status, duplicate_of, similarity
        FROM lshdb._write_tokens(generation, new, lshdb._checked_items(generation, collection, items), NULL, originals);
    END LOOP;
END $$;
COMMENT ON FUNCTION lshdb.add(text, anycompatible, text[], jsonb, boolean, timestamptz) IS
    'Adds or replaces a set of items, in the caller''s transaction. The status is added, updated, unchanged or duplicate.';

CREATE OR REPLACE FUNCTION lshdb._amend(
    revision text, token uuid, generation integer, id text, changes jsonb, OUT status text, OUT needs_flush boolean
) LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE SET enable_seqscan = off SET jit = off AS $$
DECLARE
    shared lshdb.share := lshdb._share_collection(generation, revision, token);
    new lshdb.records;
    checked lshdb.records;
    own lshdb.sketches;
    scope bigint;
BEGIN
    IF shared.id IS NULL THEN
        RETURN;
    END IF;
    new := lshdb._lock_document(shared, id);
    IF new.id IS NULL THEN
        status := 'unknown';
        needs_flush := lshdb._add_deltas(shared, pending => 1);
        RETURN;
    END IF;
    checked := lshdb._checked_record(id, '', 0, lshdb._merged(new.metadata, changes));
    new.metadata := checked.metadata;
    -- Replace the metadata's half of the digest. A digest of zeros marks a damaged document, and must stay.
    IF new.digest <> '00000000-0000-0000-0000-000000000000' THEN
        new.digest := encode(substr(uuid_send(new.digest), 1, 8) || substr(uuid_send(checked.digest), 9), 'hex');
    END IF;
    SELECT * INTO own FROM lshdb.sketches s WHERE s.id = new.sketch;
    own.shingles := coalesce(own.shingles, '{}');
    scope := lshdb._scope_of(generation, new.metadata, 'Leave it as it is, or give another, as in %L.');
    IF scope <> own.scope THEN  -- It needs another sketch. XOR takes the old scope out of its hashes, and puts the new one in.
        own.fingerprints := lshdb._in_scope(own.fingerprints, scope # own.scope);
        own.scope := scope;
        own.digest := NULL;
    END IF;
    SELECT w.status, w.needs_flush INTO status, needs_flush FROM lshdb._write(
        revision, token, new, content_digest => NULL, own => own,
        hashes => lshdb._sketch_hashes(own, shared.rows, generation), originals => NULL
    ) AS w;
END $$;
COMMENT ON FUNCTION lshdb._amend IS 'Internal: changes a document''s metadata, and with that perhaps its scope.';

CREATE OR REPLACE FUNCTION lshdb.update(collection text, id anycompatible, metadata jsonb) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    generation record;
    status text;
BEGIN
    IF jsonb_typeof(metadata) IS DISTINCT FROM 'object' THEN
        PERFORM lshdb._refuse(format('the changes to %L are no JSON object', id), 'Give one, as jsonb_build_object(''year'', 2020) does.');
    END IF;
    WHILE status IS NULL LOOP
        generation := lshdb._writable(collection, id::text);
        status := (lshdb._amend(NULL, NULL, generation.id, id::text, metadata)).status;
    END LOOP;
    IF status = 'unknown' THEN
        PERFORM lshdb._raise_unknown(collection, id::text);
    END IF;
    RETURN status = 'updated';
END $$;
COMMENT ON FUNCTION lshdb.update IS 'Merges metadata into a document''s, in the caller''s transaction. Returns whether it changed.';

CREATE OR REPLACE FUNCTION lshdb.remove(collection text, id anycompatible) RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE AS $$
DECLARE
    generation record;
    was_there boolean;
BEGIN
    WHILE was_there IS NULL LOOP
        generation := lshdb._writable(collection, id::text);
        was_there := (lshdb._erase(NULL, NULL, generation.id, id::text)).was_there;
    END LOOP;
    RETURN was_there;
END $$;
COMMENT ON FUNCTION lshdb.remove IS 'Removes a document, in the caller''s transaction. Returns whether it was there.';
