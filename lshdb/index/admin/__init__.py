"""Looking after the index: statistics, checking, rebuilding and vacuuming."""
