-- Two more settings say what is compared. Their defaults are what stored collections do.
ALTER TABLE lshdb.generations
    ADD names boolean NOT NULL DEFAULT false,
    ADD role text[] NOT NULL DEFAULT '{}';

-- A restored database gives the same ids out again. These tell clients whether an id still means what it did.
ALTER TABLE lshdb.generations ADD token uuid NOT NULL DEFAULT gen_random_uuid();
ALTER TABLE lshdb.runs ADD token bigint NOT NULL DEFAULT 0;

-- A first load that fails leaves a note, by which the corrected command may begin afresh.
ALTER TABLE lshdb.generations ADD failed_load text;

-- A claim now names its job, since clean makes one too. No claim is ever committed, so the old table is empty.
DROP TABLE lshdb.rebuild_claims;
CREATE TABLE lshdb.claims (
    collection text COLLATE "C",
    job text,
    PRIMARY KEY (collection, job)
);
COMMENT ON TABLE lshdb.claims IS 'Internal: a running rebuild or clean holds a row here, which it never commits.';

CREATE TABLE lshdb.outputs (
    collection text COLLATE "C",
    path text COLLATE "C",
    source_digest text NOT NULL,
    keep text NOT NULL,
    kept bytea NOT NULL,
    PRIMARY KEY (collection, path)
);
COMMENT ON TABLE lshdb.outputs IS 'Internal: the files that clean has written, and whose rows a collection remembers.';
