"""The compiled ray caster. Rays travel in packets, and loops over a packet have no branches, so they vectorise."""
