# The soft-gating paper's ECAPA-TDNN with Conformer-TCM, trained here: XLS-R 300M is fine-tuned whole. It needs a GPU.
base: soft-gating.yaml
training:
  augment: {rawboost: 1.0}
cm:
  pretrained: {model: null}
  model:
    backbone: facebook/wav2vec2-xls-r-300m
    prompts: {regular: 0, wavelet: 0}
    layer_fusion: last
    dsu: 0
    head: conformer-tcm
  audio: {window: 66800}
  training:
    unfreeze: all
    lr: 1e-6
    backbone_lr: 1e-6
    final_lr: 1 # a constant rate
    batch_size: 20
    epochs: 20
    average: 5
  runtime: {checkpoint_seconds: 1800} # a checkpoint takes about 10 GB
