"""Looking after the index.

``statistics`` and ``surveying`` describe a collection. ``rebuilding`` indexes it again, with ``integrity`` to tell
which documents are damaged. ``purging`` and ``vacuuming`` delete what is out of use, and give the space back.
"""
