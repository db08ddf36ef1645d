"""MulMON (Li, Eastwood and Fisher, NeurIPS 2020), at the sizes that ORSA-T's paper gave it."""
