"""`run.sh --dry-run`: the recipe itself on a few utterances, and from that a forecast for the whole corpus."""
