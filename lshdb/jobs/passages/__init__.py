"""``passages``: checks texts for the passages that they share with the stored documents. Start with ``checking``.

A stored document that shares a passage is a *source* of the text. A *work* is what gets one figure: a text, or all the
files of one submission. A *classmate* is a source that is itself among the works being checked.
"""
