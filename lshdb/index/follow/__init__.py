"""Keeping a collection in step with a table.

A trigger queues the keys that change (``triggers``), and the follower reads those rows again (``queue``, ``rows``).
What fires no trigger, such as a rewritten column, changes the table's *layout* in the catalogs (``tables``). The
follower notices that, and compares every row.
"""
