"""From characters to words, in every script, and back to offsets in the text."""
