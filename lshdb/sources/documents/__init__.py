"""Readers of files that are one document each. Each gives the text that a person sees: once, and in order."""
