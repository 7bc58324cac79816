-- name: claim
INSERT INTO lshdb.claims (collection, job) VALUES (%(collection)s, %(job)s);

-- name: end_claim
DELETE FROM lshdb.claims WHERE collection = %(collection)s AND job = %(job)s;
