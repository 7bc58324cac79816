-- name: documents
SELECT substr(uuid_send(digest), 1, 8), size, ordinal, id FROM lshdb.records WHERE sketch = ANY (%(ids)s);

-- name: texts
SELECT id, text FROM lshdb.records WHERE id = ANY (%(ids)s) AND generation = %(generation)s;
