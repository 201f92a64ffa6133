# The soft-gating paper's stand-alone systems, trained from scratch. `sasvkit fuse --compare` shows all of its rules.
model: {backbone: null}
asv:
  model: {head: ecapa, channels: 1024, embedding: 192}
  audio: {window: 32240}
  training: {epochs: 40, batch_size: 128, lr: 1e-3, ramp: 0.05, margin: 0.2}
cm:
  model: {head: aasist, dsu: 0}
  training: {epochs: 100, batch_size: 24}
system: {fusion: sum}
