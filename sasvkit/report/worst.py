"""The table of the trials that a system got most wrong."""

from sasvkit.base.labels import SPOOF, TRIAL_LABELS, UTTERANCE_LABELS
from sasvkit.report.results import Result
from sasvkit.report.text_table import TextTable

NOTE = "These are the lowest scores that should be accepted and the highest that should not. Not all need be errors."


def worst_table(result: Result) -> TextTable:
    """A column that is empty for all of them is left out."""
    scored = result.scored
    is_cm = scored.is_cm
    rows = []
    for trial in result.worst:
        label = scored.labels[trial.row]
        row = {"Label": UTTERANCE_LABELS[int(label == SPOOF)] if is_cm else TRIAL_LABELS[label]}
        for header, scores in {"Score": scored.scores, "ASV": scored.asv, "CM": None if is_cm else scored.cm}.items():
            row[header] = "" if scores is None else f"{scores[trial.row]:.5g}"
        row |= {"Enrolment": trial.enrol or "", "Test": trial.test, "Attack": trial.attack}
        row |= {"Test audio": trial.test_audio, "Enrolment audio": ", ".join(trial.enrol_audio)}
        rows.append(row)
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    notes = [NOTE]
    if "Test audio" not in headers:
        notes.append("For the audio's paths, name the data directory with --data.")
    cells = [[row[header] or "-" for header in headers] for row in rows]
    return TextTable(f"{result.title}: worst {'utterances' if is_cm else 'trials'}", headers, cells, notes)
