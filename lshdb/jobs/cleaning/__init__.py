"""``clean``: a data set is read, judged, and written again less some rows. Start with ``cleaning``.

The rows are judged in temporary files, which is quicker than a collection that would be dropped again. Only one that
is to be remembered goes through the database.
"""
