# Ablation: the CM sums its layers as ASV does.
base: use.yaml
cm:
  model: {layer_fusion: weighted-sum}
