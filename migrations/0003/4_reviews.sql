-- People's verdicts on pairs, and the time of each cluster's last change.
CREATE TABLE lshdb.verdicts (
    reviewed_at timestamptz NOT NULL,
    pair uuid NOT NULL,
    collection text COLLATE "C" NOT NULL,
    id_a text COLLATE "C" NOT NULL,
    id_b text COLLATE "C" NOT NULL,
    verdict text NOT NULL CHECK (verdict IN ('same', 'different')),
    digest_a bytea NOT NULL,
    digest_b bytea NOT NULL,
    reviewed_by text NOT NULL,
    PRIMARY KEY (collection, pair)
);
CREATE INDEX verdicts_id_a ON lshdb.verdicts (id_a);
CREATE INDEX verdicts_id_b ON lshdb.verdicts (id_b);
COMMENT ON TABLE lshdb.verdicts IS 'Internal: what people have said of pairs. Use the view reviews.';

ALTER TYPE lshdb.share ADD ATTRIBUTE collection text COLLATE "C";
ALTER TABLE lshdb.components ADD changed_at timestamptz NOT NULL DEFAULT now();
CREATE TYPE lshdb.remnants AS (detached bigint[], sketches bigint[], keys bigint[], last_drawn bigint);
COMMENT ON TYPE lshdb.remnants IS 'Internal: what is left of the clusters that a removal has split or ended.';
