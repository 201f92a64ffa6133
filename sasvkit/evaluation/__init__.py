"""Metrics, breakdowns and reports."""
