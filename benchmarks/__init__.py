"""Measurements that the book's reference pages report. Run ``python -m benchmarks``."""
