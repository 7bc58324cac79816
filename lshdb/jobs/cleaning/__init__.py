"""``clean``: a data set is read, judged, and written again less some rows. Start with ``cleaning``.

The rows are judged in the files of a work folder, by tasks that may run on any number of workers. Only those that are
to be remembered go through a database.
"""
