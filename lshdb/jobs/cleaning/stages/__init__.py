"""The stages of ``clean``, in their order: ``sketching``, ``linking``, ``judging``, ``dropping`` and ``rewriting``.

They pass their results on through the work folder. ``segments`` describes the files that the first one leaves there.
"""
