"""Work that is cut into *tasks*, which are plain functions on a ``concurrent.futures.Executor``.

``workers`` chooses the executor. For a long job, ``work_folder`` holds what the tasks leave, and ``running`` runs those
that an earlier run has not finished. Scheduling, retrying and transport are all the executor's business.
"""
