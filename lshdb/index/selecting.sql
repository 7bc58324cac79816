-- name: example
SELECT left(value::text, 60) FROM (SELECT lshdb._field(metadata, %(key)s, %(lower)s) AS value FROM ({rows}) AS held) AS fields
WHERE value IS NOT NULL AND {test} LIMIT 1;

-- name: is_filled
value #>> '{}' <> ''

-- name: is_typed
jsonb_typeof(lshdb._typed(nullif(value #>> '{}', ''), true)) = %(kind)s

-- name: is_json
jsonb_typeof(value) = %(kind)s

-- name: keys
-- Those of a sample, and one level inside them.
SELECT DISTINCT concat_ws('.', top.key, inner_key) FROM ({rows} LIMIT 10000) AS sample, jsonb_each(metadata) AS top
LEFT JOIN jsonb_object_keys(CASE WHEN jsonb_typeof(top.value) = 'object' THEN top.value END) AS inner_key ON true;

-- name: meets
lshdb._meets(metadata, added_at, updated_at, %(conditions)s::jsonb)

-- name: as_text
(metadata ->> {key}) COLLATE "C"

-- name: number_bound
(metadata -> {key} {operator} {}::jsonb OR jsonb_typeof(metadata -> {key}) = 'string')

-- name: values
SELECT ordinal, {value} FROM lshdb.records WHERE sketch = ANY (%(ids)s);

-- name: value
lshdb._field(metadata, %(key)s, %(lower)s) #>> '{}'

-- name: documents
SELECT metadata FROM lshdb.records WHERE sketch BETWEEN %(first)s AND %(last)s;
