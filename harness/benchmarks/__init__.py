"""This repository's asv benchmarks. asv imports every module here, so none works at import."""
