# USE as published: a frozen W2V-BERT 2.0 with prompts and a head for each task. These are also the defaults.
model:
  backbone: facebook/w2v-bert-2.0
  prompts: {regular: 15, wavelet: 8}
audio: {window: 64600}
training: {epochs: 10, batch_size: 16, lr: 1e-4}
cm:
  model: {layer_fusion: attention, dsu: 0.3}
system: {fusion: product}
