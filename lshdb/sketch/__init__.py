"""The mathematics: text to shingles, signatures and bands, and the joins over them. NumPy only."""
