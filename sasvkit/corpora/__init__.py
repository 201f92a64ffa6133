"""One module for each corpus, which turns its files into sets of utterances and trials.

To add a corpus, write a module here that has what `sets.Corpus` lists, and add its name to CORPORA.
A hyphen in the name is an underscore in the module's.
"""

CORPORA = (
    "spoofceleb",
    "asvspoof5",
    "asvspoof2019",
    "voxceleb",
    "folder",
    # These are for a countermeasure alone.
    "asvspoof2021-la",
    "asvspoof2021-df",
    "in-the-wild",
    "cm-protocol",
    "cm-folder",
)
