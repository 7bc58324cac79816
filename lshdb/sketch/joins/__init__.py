"""Finding the similar pairs among sets in memory, and what follows from them: components and duplicates."""
