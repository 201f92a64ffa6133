# USE cut down for a machine without a GPU: 8 layers, heads warmed up on cached layers, then one short prompted epoch.
# tools/tune_heads.py compares the alternatives on dev and on training attacks left out in turn.
base: use.yaml
model: {layers: 8}
audio: {window: 48000}
training:
  augment: {acoustic: 0.5}
  epochs: 1
  epoch_size: 640
  prompt_lr: 1e-3 # 40 steps at the head's rate would leave the prompts where they start
  ramp: 0.1
asv:
  training:
    warmup: {epochs: 40}
cm:
  training:
    warmup: {epochs: 2}
system: {fusion: llr}
