"""`orsa-t-any`: Algorithm 1 with learned parts, for any world. docs/any.md describes it."""
