from dtypegate.authoring import Suite

SUITE = Suite("numba", "", ())
