"""Benchmarks. `python -m tools.bench` compares the model with stock transformers; see docs/speed.md."""
