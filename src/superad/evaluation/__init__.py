"""Data-set layouts, metrics, reports and benchmarks."""
