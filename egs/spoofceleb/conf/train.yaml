base: use.yaml
cm:
  training:
    class_weights: [10, 1] # SpoofCeleb's training set has ten attacks
