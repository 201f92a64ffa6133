# ECAPA-TDNN and AASIST joined by the paper's best rule.
base: ecapa-aasist.yaml
system: {fusion: double-gating}
