# The cascade baseline: WPT-XLSR with AASIST as the CM, then WavLM with ECAPA-TDNN. Both encoders stay frozen.
asv:
  model:
    backbone: microsoft/wavlm-large
    prompts: {regular: 0, wavelet: 0}
    head: ecapa
    channels: 512
    embedding: 192
  training: {batch_size: 64, lr: 1e-3, ramp: 0.05, margin: 0.2}
cm:
  model:
    backbone: facebook/wav2vec2-xls-r-300m
    prompts: {regular: 6, wavelet: 4}
    layer_fusion: last
    dsu: 0
    head: aasist
  training: {epochs: 15}
system: {fusion: cascade}
