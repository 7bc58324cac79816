"""The last stage of ``clean``. Each file of the data set, or *shard*, is written again with its ``edits``.

All else stays as it was: the format, the compression, the encoding, the columns' types, and in a file of lines every
other byte. So the rows are not parsed and printed again, but copied. ``writing`` shares the shards out among tasks,
``one_shard`` opens each, and the other modules have what each format needs.
"""
