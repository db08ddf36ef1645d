"""Jobs that span the layers: collect, evaluate, train, play and demo, and their figures."""
