# Ablation: no Refiner in either head.
base: use.yaml
model: {refiner: false}
