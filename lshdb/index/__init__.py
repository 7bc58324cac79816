"""What is stored, and every statement on it. Each module keeps its SQL in a file beside it.

``write`` stores documents, ``clusters`` keeps their clusters right, ``search`` answers questions, ``follow`` mirrors
a table, ``admin`` looks after them all, and ``checks`` finds damage. ``postings`` finds sketches by their hashes, and
``generations`` has each collection's settings and its write lock.
"""
