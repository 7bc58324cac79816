"""Questions to the index: matches for a query, all pairs, shared passages, and stored duplicates."""
