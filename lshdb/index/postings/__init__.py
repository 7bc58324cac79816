"""The index from hashes to sketches. A *posting* is one hash of one sketch.

A row and an index entry for each would cost a random write, so postings are kept as in a log-structured merge tree.
Small writes leave *pending* rows. A large write makes a *run*, which is sorted, packed into arrays, and never changed.
``merging`` keeps the runs few. README.md, beside this file, says why each step is safe.
"""
