"""Random worlds. Objects have a radius of about 0.3, and stand on z = 0."""
