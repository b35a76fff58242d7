"""Timings of every interface. docs/benchmarks.md has the method and the current figures."""
