# A pretrained speaker model, and a CM on USE's frozen backbone: the recipe for a CPU or a small corpus.
# For another speaker model, add --set asv.pretrained.model=SOURCE, and --set asv.pretrained.frontend=... if it asks.
base: cpu.yaml
asv:
  pretrained:
    # Of WeSpeaker's models, CAM++ needs the least work, and only those that need several times as much do better.
    model: Wespeaker/wespeaker-voxceleb-campplus-LM/voxceleb_CAM++_LM.onnx
    frontend: wespeaker
cm:
  # On a few hours of speech, a linear head on layers 4 to 8 holds up best on attacks and corpora that are left out.
  model: {head: statistics, layer_fusion: concatenate, concatenated_layers: 5, embedding: 16, dropout: 0.3, dsu: 0}
  training:
    augment: {acoustic: 0.3, transmission: 0.3}
    # Without these copies and the decay, the head learns the corpus's microphones, and calls speech from others spoofed.
    vocoded: 0.5
    # It keeps genuine speech's scores together, so that the gate can stand close below them and stop more new attacks.
    compactness: 0.6
    epochs: 0
    average: 10 # dev's EER is zero in most epochs, so the best single one would be a noisy choice
    # More decay would let neural text-to-speech through. It suits this head and rate only, so lower it for any other.
    warmup: {epochs: 20, lr: 1e-4, weight_decay: 40}
system:
  # This CM scores other microphones' genuine speech lower than dev's, so its gate leaves them more room.
  genuine_rejected: 0.015
