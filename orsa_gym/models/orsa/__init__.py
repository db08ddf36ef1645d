"""ORSA-T (Placek, Child and Weyde, IJCNN 2025): one algorithm, with two sets of parts."""
