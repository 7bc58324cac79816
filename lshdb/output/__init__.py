"""Rows out: to files, pipes and terminals."""
