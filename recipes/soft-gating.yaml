# The soft-gating paper's system: pretrained ECAPA-TDNN and AASIST, joined by gates that are fitted on dev.
# AASIST.pth is not on the Hugging Face hub. Download it from github.com/clovaai/aasist (models/weights), and add
# --set cm.pretrained.model=PATH. `sasvkit fuse --compare` shows all of the paper's rules.
asv:
  pretrained:
    model: Wespeaker/wespeaker-voxceleb-ecapa-tdnn1024-LM/voxceleb_ECAPA1024_LM.onnx
    frontend: wespeaker
cm:
  pretrained: {model: AASIST.pth}
system: {fusion: double-gating}
