# Ablation: the heads read only the last layer.
base: use.yaml
model: {layer_fusion: last}
cm:
  model: {layer_fusion: last}
