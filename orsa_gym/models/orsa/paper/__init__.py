"""The parts of `orsa-t`: the network of the paper."""
