# The soft-gating paper's ECAPA-TDNN with Conformer-TCM. run.sh needs --allow-code, and what the adapter's file says.
base: soft-gating.yaml
cm:
  pretrained: {model: "adapters/conformer_tcm.py:score"}
