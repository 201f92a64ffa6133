"""The classes of trials and utterances. Arrays of labels hold these numbers; lists hold the words."""

TARGET, NONTARGET, SPOOF = range(3)
TRIAL_LABELS = ("target", "nontarget", "spoof")
UTTERANCE_LABELS = ("bonafide", "spoof")
NO_SPEAKER = -1  # in training, the speaker number of an example that the speaker loss leaves out, such as a spoof
