-- name: settings
-- The role comes first, since it decides which of the others may be set.
SELECT 'role', current_setting('role')
UNION ALL
SELECT name, setting FROM pg_settings WHERE context IN ('user', 'superuser');
