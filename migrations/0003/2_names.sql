-- Internal tables and columns take the names that the field uses.
-- An index may be missing from a damaged database, where check --repair makes it again.
ALTER TABLE lshdb.generations RENAME loose TO pending;
ALTER TABLE lshdb.generations RENAME packed_serial TO flushed_serial;
ALTER TABLE lshdb.generations RENAME tick TO write_number;
ALTER INDEX IF EXISTS lshdb.generations_id_tick_key RENAME TO generations_id_write_number_key;

ALTER TABLE lshdb.loose_postings RENAME TO pending_postings;
ALTER INDEX IF EXISTS lshdb.loose_postings_pkey RENAME TO pending_postings_pkey;

ALTER SEQUENCE lshdb.ticks RENAME TO write_sequence;
ALTER TABLE lshdb.tallies RENAME TO counter_deltas;
ALTER TABLE lshdb.counter_deltas RENAME tick TO write_number;
ALTER TABLE lshdb.counter_deltas RENAME loose TO pending;
ALTER TABLE lshdb.counter_deltas RENAME CONSTRAINT tallies_generation_settled_fkey TO counter_deltas_generation_settled_fkey;
ALTER INDEX IF EXISTS lshdb.tallies_tick RENAME TO counter_deltas_write_number;

ALTER TABLE lshdb.crowds RENAME TO hot_buckets;
ALTER TABLE lshdb.hot_buckets RENAME delegate TO representative;
ALTER TABLE lshdb.hot_buckets RENAME outsiders TO exceptions;
ALTER INDEX IF EXISTS lshdb.crowds_pkey RENAME TO hot_buckets_pkey;
COMMENT ON TABLE lshdb.hot_buckets IS
    'Internal: large buckets. If representative is set, every member but the exceptions is in its cluster.';

ALTER TYPE lshdb.share RENAME ATTRIBUTE packed_serial TO flushed_serial;
ALTER TYPE lshdb.share RENAME ATTRIBUTE loose TO pending;
ALTER TYPE lshdb.share RENAME ATTRIBUTE tick TO write_number;
ALTER TYPE lshdb.share RENAME ATTRIBUTE ticks_since TO writes_since;

-- Internal functions now begin with an underscore. Most are made anew, but a view or a trigger depends on these.
ALTER FUNCTION lshdb.band_hashes RENAME TO _band_hashes;
ALTER FUNCTION lshdb.refuse_other_revision RENAME TO _refuse_other_revision;
