"""One module for each corpus, which turns its files into sets of utterances and trials.

To add a corpus, write a module here that has what `sets.Corpus` lists, and add its name to CORPORA.
"""

CORPORA = (
    "spoofceleb",
    "asvspoof5",
    "asvspoof2019",
    "voxceleb",
    "folder",
)
