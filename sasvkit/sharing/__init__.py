"""Packing a system, attaching a branch, and describing an experiment."""
