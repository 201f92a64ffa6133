# Small enough for a few minutes on two cores.
model: {layers: 2}
audio: {window: 32000}
training:
  epochs: 1
  batch_size: 8
  warmup: {epochs: 6, batch_size: 16}
