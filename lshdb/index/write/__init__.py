"""Writing under a collection's lock. Start with ``writing``, which calls the others in turn."""
