"""The way of a record from a source into the index: read, check, sketch, screen, store, link.

``intake`` reads, ``ids`` and ``guards`` check, and ``load`` sketches and hands each batch to ``index.write``.
"""
