"""Questions to the index.

``matches`` answers searches. For many queries it uses ``candidates``, which goes through the bands, or ``nearest``.
``all_pairs`` lists every pair, which ``pair_rows`` spells out. ``passages`` finds shared passages, through ``hits``
and ``document_cache``.
"""
