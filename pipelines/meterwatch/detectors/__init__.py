"""One package per kind of evidence. `catalog.py` lists the detectors and their models."""
