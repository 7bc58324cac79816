-- name: cut
SELECT * FROM lshdb.cut_links(%(ids)s);

-- name: leave
SELECT array_send(lshdb.leave_clusters(%(clusters)s, %(ordinals)s, %(split)s));
