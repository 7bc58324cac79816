"""Shared runs of words: the fingerprints that find their sources, and the runs themselves."""
