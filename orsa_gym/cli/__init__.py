"""The `orsa-gym` command: arguments in, one library call, output."""
