"""``find``: the stages of ``clean``, with a list of the clusters in place of new files. Start with ``finding``."""
