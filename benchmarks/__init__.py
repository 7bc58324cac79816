"""Timings. Run ``python -m benchmarks --help`` from the project folder."""
