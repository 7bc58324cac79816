"""The schema. ``definition/`` says what it is today; the revisions in ``migrations/`` say how the tables get there.

After every migration, ``migrating`` applies the definition's functions and views, and then what depends on the place:
who has access (``grants``), and how the tables lie on Citus (``distribution``). A test compares a migrated database
with the definition.
"""
