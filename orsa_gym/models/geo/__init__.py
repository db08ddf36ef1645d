"""`orsa-t-geo`: a multi-object tracker with learned measurements. docs/tracker.md has its equations.

Shapes: B scenes, M tracks of each, N tokens of a view, and n tracks chosen from all scenes. Lengths are in scene units.
"""
