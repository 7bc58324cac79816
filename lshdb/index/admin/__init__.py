"""Looking after the index: statistics, rebuilding and vacuuming."""
