"""A document as a caller gives it, checked and put in the form that is stored; and filters on its metadata."""
