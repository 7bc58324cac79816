"""The schema. ``definition/`` says what it is today; the revisions in ``migrations/`` say how a database gets there.

A test holds the two equal. After every migration, ``migrating`` applies again what depends on the place: where
intarray is, who has access (``grants``), and how the tables lie on Citus (``distribution``).
"""
