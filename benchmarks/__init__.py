"""Benchmarks that produce every measurement in docs/benchmarks.md. `make bench` runs them all.

Each benchmark module defines `TABLES`, which maps a table name to a function that yields the
table's header and then its rows.
"""
