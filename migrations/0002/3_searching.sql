-- The search by id is written once, in matches_of.
CREATE OR REPLACE FUNCTION lshdb.similar_to(collection text, document text, threshold double precision DEFAULT NULL)
RETURNS TABLE (id text, similarity double precision, metadata jsonb)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 10 AS $$
DECLARE
    generation record := lshdb.live(collection, threshold);
    rows_per_band integer := CASE WHEN threshold < generation.threshold THEN NULL ELSE generation.rows_per_band END;
BEGIN
    FOR id, similarity, metadata IN
        SELECT * FROM lshdb.matches_of(generation.id, document, rows_per_band, coalesce(threshold, generation.threshold))
    LOOP
        IF similarity IS NOT NULL THEN
            RETURN NEXT;
        ELSIF id IS NOT NULL THEN
            PERFORM lshdb.raise_unknown(collection, document);
        END IF;
    END LOOP;
END $$;
