-- name: cut
SELECT * FROM lshdb._cut_links(%(ids)s);

-- name: leave
SELECT array_send(coalesce(detached, '{}')), array_send(coalesce(sketches, '{}')), array_send(coalesce(keys, '{}')), last_drawn
FROM lshdb._leave_clusters(%(clusters)s, %(ordinals)s, %(split)s);

-- name: bridge
SELECT lshdb._add_bridges(%(sketches)s, %(others)s);
