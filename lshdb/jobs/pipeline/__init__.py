"""A *load* is one call of ``add`` or ``sync``. It is a pipeline of stages, and only runs forward.

    read -> sketch -> look up ids -> hold -> look up bands -> write -> merge

- ``read`` takes checked records from the source, and cuts them into pages.
- ``sketch`` deals with ids that come twice, and computes signatures. It needs no connection, nor does ``read``.
- ``look_up`` asks the database, without a lock, which ids are stored and which sketches share a band hash.
- ``hold`` keeps pages back while one of the ``guards`` suspects the wrong source.
- ``write`` commits a page. It looks up only what has arrived since ``look_up``.
- ``merge`` keeps the index quick to search.

Start at ``load``, which puts the stages together. ``messages`` has what they pass on, and ``queues`` their threads.
"""
