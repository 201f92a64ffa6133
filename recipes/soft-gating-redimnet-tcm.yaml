# The soft-gating paper's ReDimNet with Conformer-TCM. run.sh needs --allow-code, and what the adapters' files say.
base: soft-gating-redimnet.yaml
cm:
  pretrained: {model: "adapters/conformer_tcm.py:score"}
