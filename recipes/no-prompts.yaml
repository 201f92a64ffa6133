# Ablation: heads on the unprompted backbone.
base: use.yaml
model:
  prompts: {regular: 0, wavelet: 0}
