# Ablation: all 23 prompts are regular.
base: use.yaml
model:
  prompts: {regular: 23, wavelet: 0}
