"""Measurements on real data and timings. Run each as `python -m benchmarks.NAME`."""
