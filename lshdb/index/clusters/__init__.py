"""Clusters, the connected components of the pairs, kept right by every write.

``joining`` handles documents that arrive, with ``linking`` to find their matches; ``splitting`` handles those that
leave; and ``membership`` stores the result, through the functions of ``schema/definition/clusters.sql``.
"""
