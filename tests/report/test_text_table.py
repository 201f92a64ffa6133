from sasvkit.report.text_table import MOST_DRAWN_ROWS, TextTable


def test_a_long_table_keeps_every_row_aligned_and_as_text(capsys):
    rows = [["[red]名\x1b[2J", "1"], *([f"s{number}", "2"] for number in range(MOST_DRAWN_ROWS))]
    TextTable("Speakers", ["Speaker", "Recordings"], rows, ["A note."]).show()
    title, headers, first, *others, note = capsys.readouterr().out.splitlines()
    assert (title, note, len(others)) == ("Speakers", "A note.", MOST_DRAWN_ROWS)
    assert first == "[red]名\\x1b[2J   1"  # the wide character takes two columns
    assert headers.index("Recordings") == others[0].rindex("2") == len(first)
