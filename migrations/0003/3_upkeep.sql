-- A monitor can see whether a follower runs, and how long changes have waited.
ALTER TABLE lshdb.follows ADD seen_at timestamptz, ADD is_running boolean NOT NULL DEFAULT false;
ALTER TABLE lshdb.follow_queue ADD queued_at timestamptz NOT NULL DEFAULT now();

ALTER TABLE lshdb.counter_deltas ADD is_sum boolean NOT NULL DEFAULT false;

-- A large cluster's oldest document is found through an index. Zero is a safe ordinal, and will do for the small ones.
ALTER TABLE lshdb.components ADD lowest bigint NOT NULL DEFAULT 0;
ALTER TABLE lshdb.components DROP CONSTRAINT IF EXISTS components_pkey;
ALTER TABLE lshdb.components ADD PRIMARY KEY (id, oldest);
ALTER TABLE lshdb.members ADD ordinal bigint NOT NULL DEFAULT 0;
UPDATE lshdb.members m SET ordinal = first.ordinal FROM (
    SELECT r.sketch, min(r.ordinal) AS ordinal FROM lshdb.members own JOIN lshdb.records r ON r.sketch = own.sketch
    WHERE own.cluster IN (SELECT id FROM lshdb.components WHERE size > 256) GROUP BY r.sketch
) AS first
WHERE m.sketch = first.sketch;
DROP INDEX IF EXISTS lshdb.members_cluster;
CREATE INDEX members_cluster ON lshdb.members (cluster, ordinal);

-- Logical replication finds a posting's or a link's row through a unique index.
ALTER TABLE lshdb.postings ADD part bigint NOT NULL DEFAULT 0;
UPDATE lshdb.postings SET part = hash_array_extended(entries, 0)
WHERE slot IN (SELECT slot FROM lshdb.postings GROUP BY slot HAVING count(*) > 1);
DROP INDEX IF EXISTS lshdb.postings_slot;
CREATE UNIQUE INDEX postings_slot ON lshdb.postings (slot, part) WITH (deduplicate_items = off);
ALTER TABLE lshdb.postings REPLICA IDENTITY USING INDEX postings_slot;

WITH repeated AS (
    DELETE FROM lshdb.links
    WHERE (sketch, other) IN (SELECT sketch, other FROM lshdb.links GROUP BY sketch, other HAVING count(*) > 1)
    RETURNING sketch, other
)
INSERT INTO lshdb.links SELECT DISTINCT sketch, other FROM repeated;
DROP INDEX IF EXISTS lshdb.links_sketch;
CREATE UNIQUE INDEX links_sketch ON lshdb.links (sketch, other);
ALTER TABLE lshdb.links REPLICA IDENTITY USING INDEX links_sketch;

-- These gain arguments.
DROP FUNCTION lshdb.search(text, text, double precision, jsonb);
DROP FUNCTION lshdb.search(text, text[], double precision, jsonb);
DROP FUNCTION lshdb.add(text, anycompatible, text, jsonb, boolean);
DROP FUNCTION lshdb.add(text, anycompatible, text[], jsonb, boolean);
