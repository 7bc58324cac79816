-- The tables as they are today. The revisions in migrations/ make them, and a test holds the two equal.
--
-- All collections share these tables. A *generation* is one build of a collection. A document is a row of "records", and
-- points to a row of "sketches", which its copies share. "runs", "postings", "pending_postings" and "removed" are the index
-- from hashes to sketches. "components", "members", "links" and "hot_buckets" keep the clusters. The comments at the end say
-- what each table holds.

CREATE TABLE lshdb.follows (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    source regclass NOT NULL,
    id_field text NOT NULL,
    text_fields text[] NOT NULL,
    metadata_fields text[] NOT NULL,
    -- The name that was followed. A table that takes it over is followed in place of the source.
    source_schema text,
    source_name text,
    -- A digest of the table's entries in the catalogs, when every row was last asked for.
    layout text,
    -- The filter on its rows, for lshdb._meets, and the columns that this reads.
    conditions text,
    filter_fields text[] NOT NULL DEFAULT '{}',
    -- For each text field, the dotted keys that lead into it.
    text_paths text[] NOT NULL DEFAULT '{}',
    -- When a follower last reported, and whether it then meant to go on.
    seen_at timestamptz,
    is_running boolean NOT NULL DEFAULT false
);

CREATE TABLE lshdb.follow_queue (
    follow integer,
    id bigint GENERATED ALWAYS AS IDENTITY,
    key text,
    queued_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (follow, id)
);

CREATE TABLE lshdb.generations (
    id integer GENERATED ALWAYS AS IDENTITY (MAXVALUE 8388606) PRIMARY KEY,
    collection text COLLATE "C" NOT NULL,
    state text NOT NULL CHECK (state IN ('building', 'live', 'retired')),
    threshold double precision NOT NULL,
    unit text NOT NULL,
    shingle_size integer NOT NULL,
    bands integer NOT NULL,
    rows integer NOT NULL,
    min_words integer,  -- of a passage; NULL if passages are not indexed
    store_text boolean NOT NULL,
    follow integer,  -- the row of lshdb.follows, if it mirrors a table
    successor integer,  -- the generation that a rebuild is filling
    version bigint NOT NULL DEFAULT 0,  -- It rises whenever a batch takes the lock.
    documents bigint NOT NULL DEFAULT 0,
    next_serial bigint NOT NULL DEFAULT 1,  -- for the next sketch's id
    next_ordinal bigint NOT NULL DEFAULT 1,  -- for the next document. The lower its ordinal, the older a document.
    created_at timestamptz NOT NULL DEFAULT now(),
    -- Each batch gives the schema's revision that it was made for. The trigger below checks it and clears it again.
    writer_revision text,
    ignore text[] NOT NULL DEFAULT '{}',
    template text[] NOT NULL DEFAULT '{}',
    language text,
    word_rules integer NOT NULL DEFAULT 1,
    -- What the four settings above come to, for the SQL sketch. sketch/text/rules.py describes it.
    rules jsonb NOT NULL DEFAULT '{}',
    sketches bigint NOT NULL DEFAULT 0,
    flushed_serial bigint NOT NULL DEFAULT 1,  -- The postings of the sketches below it are in runs.
    pending bigint NOT NULL DEFAULT 0,  -- at least its number of pending postings
    removed bigint NOT NULL DEFAULT 0,  -- its rows in lshdb.removed
    -- The last value of lshdb.write_sequence that the counters allow for.
    write_number bigint NOT NULL DEFAULT 0,
    scope text[] NOT NULL DEFAULT '{}',
    weighted boolean NOT NULL DEFAULT false,
    containment boolean NOT NULL DEFAULT false,
    names boolean NOT NULL DEFAULT false,
    role text[] NOT NULL DEFAULT '{}',
    -- A restored database gives the same ids out again. So a client says by this which generation it means.
    token uuid NOT NULL DEFAULT gen_random_uuid(),
    -- If all that it holds came from a load that failed: which one that was. jobs/first_load.py describes it.
    failed_load text
) WITH (fillfactor = 20);  -- Its rows are updated very often, and the free space keeps their new versions on the same page.
-- A name opens exactly one generation.
CREATE UNIQUE INDEX generations_live ON lshdb.generations (collection) WHERE state = 'live';

CREATE TRIGGER refuse_other_revision BEFORE UPDATE OF version ON lshdb.generations
FOR EACH ROW WHEN (NEW.version <> OLD.version) EXECUTE FUNCTION lshdb._refuse_other_revision();

CREATE TABLE lshdb.claims (
    collection text COLLATE "C",
    job text,
    PRIMARY KEY (collection, job)
);

CREATE TABLE lshdb.outputs (
    collection text COLLATE "C",
    -- Absolute, with links resolved.
    path text COLLATE "C",
    -- Of the bytes of the file that it was cleaned from.
    source_digest text NOT NULL,
    -- The rule by which its rows were chosen among their copies.
    keep text NOT NULL,
    -- A bit for each row of that file, which is set if the row was kept.
    kept bytea NOT NULL,
    PRIMARY KEY (collection, path)
);

-- reviewing.sql says when a verdict holds.
CREATE TABLE lshdb.verdicts (
    reviewed_at timestamptz NOT NULL,
    pair uuid NOT NULL,  -- a hash of the two ids, which together may be too long for an index
    collection text COLLATE "C" NOT NULL,
    id_a text COLLATE "C" NOT NULL,  -- the one that sorts first
    id_b text COLLATE "C" NOT NULL,
    verdict text NOT NULL CHECK (verdict IN ('same', 'different')),
    digest_a bytea NOT NULL,  -- of the text that was judged
    digest_b bytea NOT NULL,
    reviewed_by text NOT NULL,
    PRIMARY KEY (collection, pair)
);
CREATE INDEX verdicts_id_a ON lshdb.verdicts (id_a);
CREATE INDEX verdicts_id_b ON lshdb.verdicts (id_b);

CREATE TABLE lshdb.rebuild_queue (
    generation integer,
    key text COLLATE "C",
    PRIMARY KEY (generation, key)
);

-- The large indexes have distinct keys, so looking for repeats before each page split would be wasted.
CREATE TABLE lshdb.records (
    sketch bigint NOT NULL,
    ordinal bigint NOT NULL,
    added_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    generation integer NOT NULL,
    size integer NOT NULL,  -- of the content, in characters, bytes or items
    digest uuid NOT NULL,  -- 8 bytes of the content's hash, and 8 of the metadata's
    id text COLLATE "C" NOT NULL,
    metadata jsonb NOT NULL DEFAULT '{}',
    text text,
    data bytea
);
CREATE UNIQUE INDEX records_id ON lshdb.records (id, generation) WITH (deduplicate_items = off);
-- Gives a sketch's documents oldest first, and a generation's as one range.
CREATE INDEX records_sketch ON lshdb.records (sketch, ordinal) WITH (deduplicate_items = off);

CREATE TABLE lshdb.sketches (
    id bigint PRIMARY KEY,
    -- A hash of the arrays, by which a batch recognises a stored set. SQL cannot compute it, and leaves it NULL.
    digest uuid,
    signature integer[] NOT NULL,
    confirm integer[] NOT NULL,  -- second hashes of the shingles, if they are very few
    shingles integer[] NOT NULL,
    fingerprints bigint[],  -- the hashes by which its passages are found
    -- A hash of its documents' values for the collection's scope.
    scope bigint,
    weights double precision[]
) WITH (toast_tuple_target = 8160);  -- A row stays in one piece as long as it fits a page.
CREATE INDEX sketches_scope ON lshdb.sketches (scope, id) WHERE scope IS NOT NULL;

CREATE SEQUENCE lshdb.run_ids MAXVALUE 34359738367;

-- index/postings/packing.py describes a run's shape.
CREATE TABLE lshdb.runs (
    id bigint PRIMARY KEY,
    base bigint NOT NULL,
    span bigint NOT NULL,
    postings bigint NOT NULL,
    generation integer NOT NULL,
    kind integer NOT NULL,
    shift integer NOT NULL,
    width integer NOT NULL,
    filter_words integer NOT NULL DEFAULT 0,
    state text NOT NULL CHECK (state IN ('waiting', 'live', 'retired')),
    -- When one that is not live may be deleted.
    expires_at timestamptz,
    -- The hashes of its largest buckets.
    hottest bigint[] NOT NULL,
    -- Random, so that a client's cache cannot take this for another run that once had the same id.
    token bigint NOT NULL DEFAULT 0
);
CREATE INDEX runs_live ON lshdb.runs (generation, kind) WHERE state = 'live';

-- "part" only tells the rows of one slot apart.
CREATE TABLE lshdb.postings (slot bigint NOT NULL, entries bigint[] NOT NULL, part bigint NOT NULL DEFAULT 0);
ALTER TABLE lshdb.postings ALTER entries SET STORAGE PLAIN, ALTER entries SET STATISTICS 0;
CREATE UNIQUE INDEX postings_slot ON lshdb.postings (slot, part) WITH (deduplicate_items = off);

-- A key has a row for each sketch, whose place is that sketch's id. It may also have one row whose place is the generation's
-- lowest id. Small writes lock the key by that row. It holds the posting of the first of them too, or else no sketch.
CREATE TABLE lshdb.pending_postings (key bigint, place bigint, sketch bigint, PRIMARY KEY (key, place));

CREATE SEQUENCE lshdb.write_sequence;
CREATE SEQUENCE lshdb.cluster_ids MAXVALUE 549755813887;
CREATE SEQUENCE lshdb.pause;
COMMENT ON SEQUENCE lshdb.write_sequence IS 'Internal: counts the small writes of all collections.';
COMMENT ON SEQUENCE lshdb.pause IS 'Internal: until when a waiting batch asks small writes to pause, and its generation.';

-- A batch raises its generation's write_number, and this foreign key cascades that to the deltas. If the batch's snapshot
-- misses a small write, the cascade meets a row that it cannot see, and the batch fails instead of overlooking the write.
ALTER TABLE lshdb.generations ADD UNIQUE (id, write_number);
CREATE TABLE lshdb.counter_deltas (
    write_number bigint NOT NULL,
    documents bigint NOT NULL,
    sketches bigint NOT NULL,
    pending bigint NOT NULL,
    removed bigint NOT NULL,
    settled bigint NOT NULL,  -- the generation's write_number when this row was made
    generation integer NOT NULL,
    is_sum boolean NOT NULL DEFAULT false,  -- of many earlier rows. Making one also asks for the upkeep in upkeep.sql.
    FOREIGN KEY (generation, settled) REFERENCES lshdb.generations (id, write_number) ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE INDEX counter_deltas_write_number ON lshdb.counter_deltas (generation, write_number);
COMMENT ON TABLE lshdb.counter_deltas IS 'Internal: what small writes have added to the counters of their generation.';

CREATE TYPE lshdb.share AS (
    id integer, threshold double precision, bands integer, rows integer, successor integer, flushed_serial bigint,
    pending bigint, write_number bigint, writes_since bigint, next_serial bigint, next_ordinal bigint, containment boolean,
    collection text COLLATE "C"
);
COMMENT ON TYPE lshdb.share IS 'Internal: what a small write knows of its generation.';

-- clusters.sql explains its fields.
CREATE TYPE lshdb.remnants AS (detached bigint[], sketches bigint[], keys bigint[], last_drawn bigint);
COMMENT ON TYPE lshdb.remnants IS 'Internal: what is left of the clusters that a removal has split or ended.';

CREATE TABLE lshdb.removed (sketch bigint PRIMARY KEY);

CREATE TABLE lshdb.hot_buckets (
    hash bigint,
    generation integer,
    representative bigint,
    exceptions bigint[] NOT NULL,
    PRIMARY KEY (hash, generation)
);

CREATE TABLE lshdb.components (
    id bigint NOT NULL,
    size bigint NOT NULL,
    oldest bigint NOT NULL,
    name text COLLATE "C" NOT NULL,
    -- The newer document's id and the similarity, for most clusters that began with two and have not changed.
    partner text COLLATE "C",
    similarity double precision,
    lowest bigint NOT NULL DEFAULT 0,  -- No member's ordinal is below it.
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- The id alone is unique. But a unique index is checked against every version of a key that the transaction has left,
    -- so with the id alone, removing a cluster's oldest documents in one transaction would be quadratic.
    PRIMARY KEY (id, oldest)
);
CREATE INDEX components_name ON lshdb.components (name);

-- None of a member's documents has an ordinal below the member's. clusters.sql finds a cluster's oldest document by it.
CREATE TABLE lshdb.members (sketch bigint PRIMARY KEY, cluster bigint NOT NULL, ordinal bigint NOT NULL DEFAULT 0);
CREATE INDEX members_cluster ON lshdb.members (cluster, ordinal);

CREATE TABLE lshdb.links (sketch bigint NOT NULL, other bigint NOT NULL);
CREATE UNIQUE INDEX links_sketch ON lshdb.links (sketch, other);
CREATE INDEX links_other ON lshdb.links (other);

-- Under a publication of all tables, PostgreSQL deletes only from a table whose rows can be identified. Without an
-- index for that, a subscriber reads the whole table for each row, which only the few counter deltas can afford.
ALTER TABLE lshdb.records REPLICA IDENTITY USING INDEX records_id;
ALTER TABLE lshdb.postings REPLICA IDENTITY USING INDEX postings_slot;
ALTER TABLE lshdb.links REPLICA IDENTITY USING INDEX links_sketch;
ALTER TABLE lshdb.counter_deltas REPLICA IDENTITY FULL;

-- Hashes do not compress, and no plan gains from statistics on them or on the text.
ALTER TABLE lshdb.sketches
    ALTER signature SET STORAGE EXTERNAL, ALTER signature SET STATISTICS 0,
    ALTER confirm SET STORAGE EXTERNAL, ALTER confirm SET STATISTICS 0,
    ALTER shingles SET STORAGE EXTERNAL, ALTER shingles SET STATISTICS 0,
    ALTER fingerprints SET STORAGE EXTERNAL, ALTER fingerprints SET STATISTICS 0,
    ALTER weights SET STORAGE EXTERNAL, ALTER weights SET STATISTICS 0;
ALTER TABLE lshdb.records ALTER text SET STATISTICS 0, ALTER data SET STATISTICS 0;

-- The default method compresses more slowly than lshdb loads.
DO $$
BEGIN
    IF (SELECT 'lz4' = ANY (enumvals) FROM pg_settings WHERE name = 'default_toast_compression') THEN
        ALTER TABLE lshdb.records ALTER text SET COMPRESSION lz4, ALTER data SET COMPRESSION lz4;
    END IF;
END $$;

COMMENT ON SCHEMA lshdb IS 'Near-duplicate index. Start with the views collections, documents and clusters.';
COMMENT ON TABLE lshdb.follows IS 'Internal: the tables that collections follow.';
COMMENT ON TABLE lshdb.follow_queue IS 'Internal: changed keys of followed tables. NULL asks for every row.';
COMMENT ON TABLE lshdb.generations IS 'Internal: one build of a collection. Its row is the collection''s lock.';
COMMENT ON TABLE lshdb.claims IS 'Internal: a running rebuild or clean holds a row here, which it never commits.';
COMMENT ON TABLE lshdb.outputs IS 'Internal: the files that clean has written, and whose rows a collection remembers.';
COMMENT ON TABLE lshdb.verdicts IS 'Internal: what people have said of pairs. Use the view reviews.';
COMMENT ON TABLE lshdb.rebuild_queue IS 'Internal: ids written since a rebuild began.';
COMMENT ON TABLE lshdb.records IS 'Internal: the documents of every generation. Use the view documents.';
COMMENT ON TABLE lshdb.sketches IS 'Internal: one row for each distinct shingle set. id >> 40 is the generation.';
COMMENT ON TABLE lshdb.runs IS 'Internal: the sorted runs of postings, each for one range of sketch ids.';
COMMENT ON TABLE lshdb.postings IS 'Internal: the hashes and sketches of one slot of a run. Use the view bands.';
COMMENT ON TABLE lshdb.pending_postings IS 'Internal: the postings that are in no run yet, and small writes'' locks.';
COMMENT ON TABLE lshdb.removed IS 'Internal: sketches that are gone, and still in a run.';
COMMENT ON TABLE lshdb.hot_buckets IS
    'Internal: large buckets. If representative is set, every member but the exceptions is in its cluster.';
COMMENT ON TABLE lshdb.components IS 'Internal: each cluster''s document count and oldest document.';
COMMENT ON TABLE lshdb.members IS 'Internal: the cluster of each sketch that has one.';
COMMENT ON TABLE lshdb.links IS 'Internal: verified pairs that hold each cluster together.';
