"""Finding damage. ``checking`` runs the checks of the documents and of the index, and repairs."""
