"""For batches, start with ``writing``, which calls the others in turn. ``singly`` writes a few documents."""
