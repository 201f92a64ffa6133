# The soft-gating paper's ReDimNet with AASIST. ReDimNet is its authors' code, so run.sh needs --allow-code.
base: soft-gating.yaml
asv:
  pretrained: {model: "adapters/redimnet_b2.py:embed"}
