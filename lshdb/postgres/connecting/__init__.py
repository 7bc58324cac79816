"""From what a user names to a session. Start with ``targets``, which chooses a pool or the caller's connection."""
