"""Training `orsa-t-any` from nothing on random worlds: first its perception, then its refiner."""
