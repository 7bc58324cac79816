"""Finding damage. ``checking`` runs the checks and repairs.

``document_check`` compares each document with its digest and its sketch. ``index_check`` compares what is derived from
the sketches, with ``posting_check`` for the postings.
"""
