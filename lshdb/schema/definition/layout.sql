-- How ids and hashes are laid out in 64 bits. These layouts are part of the stored format.
-- The planner inlines each function, so a call costs no more than its expression.

-- The id of a sketch or a cluster has its generation's id above a serial number of 40 bits. So a generation is one
-- range of each index. No sketch has the first id: it stands for the blank documents.
CREATE OR REPLACE FUNCTION lshdb._first_id(generation integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN generation::bigint << 40;
COMMENT ON FUNCTION lshdb._first_id IS 'Internal: the lowest id in the range of a generation''s sketches and clusters.';

CREATE OR REPLACE FUNCTION lshdb._last_id(generation integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN lshdb._first_id(generation + 1) - 1;
COMMENT ON FUNCTION lshdb._last_id IS 'Internal: the highest id in the range of a generation''s sketches and clusters.';

CREATE OR REPLACE FUNCTION lshdb._generation_of(id bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN id >> 40;
COMMENT ON FUNCTION lshdb._generation_of IS 'Internal: the generation that a sketch or a cluster belongs to.';

-- A hash has 48 bits. Above them stands a tag, which is the low 15 bits of its generation's id.
-- Two generations can have the same tag, so a look-up also checks the generation of each sketch that it finds.
CREATE OR REPLACE FUNCTION lshdb._hash_bits(value bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN value & ((1::bigint << 48) - 1);
COMMENT ON FUNCTION lshdb._hash_bits IS 'Internal: the low 48 bits, which are a hash without its tag.';

CREATE OR REPLACE FUNCTION lshdb._hash_tag(generation integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (generation & 32767)::bigint << 48;
COMMENT ON FUNCTION lshdb._hash_tag IS 'Internal: the top of a generation''s hashes, which keeps them together in an index.';

-- A slot's number has its run's id above 28 bits for the top of the key. Each run has its own shift.
CREATE OR REPLACE FUNCTION lshdb._slot_of(run bigint, key bigint, shift integer) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (run << 28) | (key >> shift);
COMMENT ON FUNCTION lshdb._slot_of IS 'Internal: the slot of lshdb.postings in which a run keeps a key.';

-- These two make a row from named arguments. The fields that are left out are NULL.
CREATE OR REPLACE FUNCTION lshdb._new_record(
    generation integer, id text, size integer, digest uuid, metadata jsonb, text text, data bytea
) RETURNS lshdb.records
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(NULL, NULL, NULL, NULL, generation, size, digest, id, metadata, text, data)::lshdb.records;
COMMENT ON FUNCTION lshdb._new_record IS 'Internal: a document that has no sketch, ordinal or times yet.';

CREATE OR REPLACE FUNCTION lshdb._new_sketch(
    shingles integer[], confirm integer[], scope bigint, weights double precision[],
    digest uuid DEFAULT NULL, signature integer[] DEFAULT NULL, fingerprints bigint[] DEFAULT NULL
) RETURNS lshdb.sketches
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ROW(NULL, digest, signature, confirm, shingles, fingerprints, scope, weights)::lshdb.sketches;
COMMENT ON FUNCTION lshdb._new_sketch IS 'Internal: a sketch that has no id yet.';
