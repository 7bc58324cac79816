"""Self-contained HTML pages: a collection at a glance, and the evidence for copied passages."""
