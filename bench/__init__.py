"""Benchmarks and a load generator. See docs/performance.md."""
