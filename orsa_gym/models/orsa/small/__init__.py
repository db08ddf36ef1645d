"""The paper's network at a size that learns on a CPU. docs/small.md lists what differs."""
