task: cm
model:
  backbone: backbone
  revision: null
  layers: null
  shared_layers: 0
  prompts:
    regular: 15
    wavelet: 8
    dropout: 0.1
    init: 0.0541
  layer_fusion: attention
  attention_heads: 4
  dsu: 0.3
  head: mhfa
  compression: 16
  pooling_heads: 2
  refiner: true
  refiner_width: 8
  embedding: 16
  dropout: 0.1
  channels: 1024
  inputs:
  - asv
  - cm
audio:
  window: 8000
  scoring: whole
training:
  epochs: 4
  epoch_size: null
  batch_size: 8
  lr: 0.003
  prompt_lr: null
  ramp: 0.0
  final_lr: 0.01
  weight_decay: 0.0001
  clip_norm: 1.0
  margin: 0.3
  scale: 10.0
  class_weights: auto
  augment: {}
  warmup:
    epochs: 10
    lr: 0.01
    batch_size: 8
    ramp: 0.2
    crop: 0.67
    cache_gb: 20.0
  max_skipped: 0.01
  dev_limit: 20000
  seed: 0
runtime:
  device: auto
  precision: auto
  compile: auto
  gradient_checkpointing: false
  workers: null
  checkpoint_seconds: 120.0
  cache_dir: null
system:
  branches:
  - asv
  - cm
  fusion: product
  as_norm: 0
