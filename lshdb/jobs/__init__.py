"""One module for each thing that a user does. They join sources, the index and output."""
