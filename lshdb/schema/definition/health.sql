-- One cheap query for a monitor. It reads a few rows for each collection, and works on a standby.

CREATE OR REPLACE VIEW lshdb.health AS
SELECT g.collection, c.documents, q.backlog, q.backlog_since, f.seen_at AS follower_seen_at, nullif(concat_ws(' ',
    CASE
        -- A running follower reports every five seconds.
        WHEN f.is_running AND f.seen_at < statement_timestamp() - interval '20 seconds' THEN
            'The follower has stopped reporting, so answers may be out of date. Start it again with lshdb follow.'
        WHEN NOT f.is_running AND q.backlog > 0 THEN
            'Changes of the table wait, and no follower is running, so answers are out of date. Run lshdb follow.'
        WHEN q.backlog_since < statement_timestamp() - interval '10 minutes' THEN
            'The follower is over ten minutes behind. Read its log, and look for a transaction that holds the collection.'
    END,
    CASE WHEN g.removed + d.removed > 100000 + 4 * c.documents THEN
        'Most of the packed index is that of removed documents. Run lshdb vacuum to give the space back.'
    END,
    CASE WHEN NOT current_setting('autovacuum')::boolean AND NOT pg_is_in_recovery() THEN
        'Autovacuum is off, so the space of removed documents is never used again. Turn it on.'
    END,
    CASE WHEN (SELECT lshdb._oldest_snapshot()) > 1000000 THEN
        'A transaction has stayed open during a million others, and keeps their dead rows. End it.'
    END
), '') AS advice
FROM lshdb.generations g
JOIN lshdb.collections c ON c.name = g.collection
LEFT JOIN lshdb.follows f ON f.id = g.follow
CROSS JOIN LATERAL (SELECT coalesce(sum(t.removed), 0) AS removed FROM lshdb.counter_deltas t WHERE t.generation = g.id) AS d
CROSS JOIN LATERAL (
    SELECT CASE
               WHEN count(*) <= 10000 THEN count(*)
               ELSE (SELECT max(last.id) FROM lshdb.follow_queue last WHERE last.follow = g.follow) - min(first.id) + 1
           END AS backlog,
           min(first.queued_at) AS backlog_since
    FROM (SELECT w.id, w.queued_at FROM lshdb.follow_queue w WHERE w.follow = g.follow ORDER BY w.id LIMIT 10001) AS first
) AS q
WHERE g.state = 'live';
COMMENT ON VIEW lshdb.health IS 'Whether each collection needs help.';
COMMENT ON COLUMN lshdb.health.backlog IS 'The followed table''s changes that wait. Above 10,000 it may count too many.';
COMMENT ON COLUMN lshdb.health.advice IS 'What is wrong, and what to do; NULL when all is well.';
