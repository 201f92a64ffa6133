# A pretrained speaker model with USE's CM: the recipe for a CPU or a small corpus.
# For another speaker model, add --set asv.pretrained.model=SOURCE, and --set asv.pretrained.frontend=... if it asks.
base: cpu.yaml
asv:
  pretrained:
    # Of WeSpeaker's models, CAM++ needs the least work, and only those that need several times as much do better.
    model: Wespeaker/wespeaker-voxceleb-campplus-LM/voxceleb_CAM++_LM.onnx
    frontend: wespeaker
cm:
  model: {shared_layers: 4} # no gradient crosses the lower half of the layers
  training: {epoch_size: 320}
