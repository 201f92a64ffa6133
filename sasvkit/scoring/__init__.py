"""From embeddings to scores: pooling, cosines and AS-norm."""
