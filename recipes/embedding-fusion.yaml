# The soft-gating paper's Baseline 2: an MLP on ECAPA-TDNN's and AASIST's embeddings.
base: ecapa-aasist.yaml
sasv:
  model: {head: embedding-fusion, inputs: [asv, cm]}
  training: {epochs: 10, batch_size: 128, lr: 1e-3, weight_decay: 1e-3}
system: {branches: [asv, cm, sasv]}
