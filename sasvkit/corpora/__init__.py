"""One module per corpus: its files → data directories."""
