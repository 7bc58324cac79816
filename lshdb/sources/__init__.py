"""Files, tables and Python objects in; entries out."""
