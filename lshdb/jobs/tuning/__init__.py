"""``tune``: ``sampling`` chooses the documents, and ``tuning`` tries other settings on them."""
