"""Pawl's benchmarks. docs/benchmarks.md describes the method."""
