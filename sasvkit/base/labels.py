"""The classes of trials and utterances. Arrays of labels hold these numbers; lists hold the words."""

TARGET, NONTARGET, SPOOF = range(3)
TRIAL_LABELS = ("target", "nontarget", "spoof")
UTTERANCE_LABELS = ("bonafide", "spoof")
