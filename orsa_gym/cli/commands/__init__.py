"""The commands. Tyro makes their signatures and docstrings into flags and help.

Each imports its job when it runs, so that `--help` does not wait for torch.
"""
