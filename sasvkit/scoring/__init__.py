"""From audio to embeddings, trial scores and decisions."""
