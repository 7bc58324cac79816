-- Word rules become a stored setting. A collection of text keeps version 1, which is the empty set of rules.
ALTER TABLE lshdb.generations
    ADD ignore text[] NOT NULL DEFAULT '{}',
    ADD template text[] NOT NULL DEFAULT '{}',
    ADD language text,
    ADD word_rules integer NOT NULL DEFAULT 1,
    ADD rules jsonb NOT NULL DEFAULT '{}';
UPDATE lshdb.generations SET word_rules = 2 WHERE unit IN ('item', 'byte');

-- Postings lie in packed runs, and small writes share a collection.
ALTER TABLE lshdb.generations
    ADD sketches bigint NOT NULL DEFAULT 0,
    ADD packed_serial bigint NOT NULL DEFAULT 1,
    ADD loose bigint NOT NULL DEFAULT 0,
    ADD removed bigint NOT NULL DEFAULT 0,
    ADD tick bigint NOT NULL DEFAULT 0;
COMMENT ON TABLE lshdb.generations IS 'Internal: one build of a collection. Its row is the collection''s lock.';
ALTER TABLE lshdb.sketches ALTER digest DROP NOT NULL;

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
    hottest bigint[] NOT NULL
);
CREATE INDEX runs_live ON lshdb.runs (generation, kind) WHERE state = 'live';

CREATE TABLE lshdb.postings (slot bigint NOT NULL, entries bigint[] NOT NULL);
ALTER TABLE lshdb.postings ALTER entries SET STORAGE PLAIN, ALTER entries SET STATISTICS 0;
CREATE INDEX postings_slot ON lshdb.postings (slot) WITH (deduplicate_items = off);

-- A hash's first row, whose place is the generation's lowest id, is also its lock, and may have no sketch. The others'
-- place is their sketch.
CREATE TABLE lshdb.loose_postings (key bigint, place bigint, sketch bigint, PRIMARY KEY (key, place));

CREATE SEQUENCE lshdb.ticks;
CREATE SEQUENCE lshdb.cluster_ids MAXVALUE 549755813887;
CREATE SEQUENCE lshdb.pause;
COMMENT ON SEQUENCE lshdb.ticks IS 'Internal: counts the small writes of all collections.';
COMMENT ON SEQUENCE lshdb.pause IS 'Internal: until when a waiting batch asks small writes to pause, and its generation.';

-- The foreign key is a witness: a batch whose snapshot misses a small write fails when it moves the tick on.
ALTER TABLE lshdb.generations ADD UNIQUE (id, tick);
CREATE TABLE lshdb.tallies (
    tick bigint NOT NULL,
    documents bigint NOT NULL,
    sketches bigint NOT NULL,
    loose bigint NOT NULL,
    removed bigint NOT NULL,
    settled bigint NOT NULL,
    generation integer NOT NULL,
    FOREIGN KEY (generation, settled) REFERENCES lshdb.generations (id, tick) ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE INDEX tallies_tick ON lshdb.tallies (generation, tick);
COMMENT ON TABLE lshdb.tallies IS 'Internal: what small writes have added to the counters of their generation.';

CREATE TYPE lshdb.share AS (
    id integer, threshold double precision, bands integer, rows integer, successor integer, packed_serial bigint,
    loose bigint, tick bigint, ticks_since bigint, next_serial bigint, next_ordinal bigint, containment boolean
);
COMMENT ON TYPE lshdb.share IS 'Internal: what a small write knows of its generation.';

CREATE TABLE lshdb.removed (sketch bigint PRIMARY KEY);

ALTER TABLE lshdb.postings REPLICA IDENTITY FULL;
ALTER TABLE lshdb.tallies REPLICA IDENTITY FULL;
COMMENT ON TABLE lshdb.runs IS 'Internal: the sorted runs of postings, each for one range of sketch ids.';
COMMENT ON TABLE lshdb.postings IS 'Internal: the hashes and sketches of one slot of a run. Use the view bands.';
COMMENT ON TABLE lshdb.loose_postings IS 'Internal: the postings that are in no run yet, and small writes'' locks.';
COMMENT ON TABLE lshdb.removed IS 'Internal: sketches that are gone, and still in a run.';

-- Scopes, and filters on a followed table.
ALTER TABLE lshdb.generations ADD scope text[] NOT NULL DEFAULT '{}';
ALTER TABLE lshdb.sketches ADD scope bigint;
CREATE INDEX sketches_scope ON lshdb.sketches (scope, id) WHERE scope IS NOT NULL;
ALTER TABLE lshdb.follows ADD conditions text, ADD filter_fields text[] NOT NULL DEFAULT '{}', ADD text_paths text[] NOT NULL DEFAULT '{}';
UPDATE lshdb.follows SET text_paths = array_fill(''::text, ARRAY[cardinality(text_fields)]);

-- Weights, and the index of every shingle, which passages imply.
ALTER TABLE lshdb.generations ADD weighted boolean NOT NULL DEFAULT false, ADD containment boolean NOT NULL DEFAULT false;
UPDATE lshdb.generations SET containment = true WHERE min_words IS NOT NULL;
ALTER TABLE lshdb.sketches ADD weights double precision[];
ALTER TABLE lshdb.sketches ALTER weights SET STORAGE EXTERNAL, ALTER weights SET STATISTICS 0;

-- A cluster of two can be listed from its own row.
ALTER TABLE lshdb.components ADD partner text COLLATE "C", ADD similarity double precision;
