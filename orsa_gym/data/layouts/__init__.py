"""Readers for other people's datasets, one module a family. `importing.py` has the table of them."""
