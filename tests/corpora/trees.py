"""Small trees in each corpus's layout."""

from tests.support import save, voice, write

SPEAKERS = {"train": range(8), "dev": (1, 4, 7), "eval": (0, 3, 6)}


def _asvspoof_set(folder, name):
    """Rows of (speaker, utterance, attack or None), enrolment lines, and trials (claimed, utterance, attack, label)."""
    rows, enrolments, letter = [], [], name[0].upper()
    for number in SPEAKERS[name]:
        speaker = f"{letter}_{number:04}"
        for take, attack in enumerate([None] * 4 + ["A01", "A02"]):
            rows.append((speaker, f"{letter}_{number}{take:09}", attack))
            save(folder / f"{rows[-1][1]}.flac", voice(number, take + len(name) * 10, bool(attack)))
        own = [f"{letter}_A{number}{take:08}" for take in range(2)]
        for take, utterance in enumerate(own):
            save(folder / f"{utterance}.flac", voice(number, 99 + take))
        enrolments.append(f"{speaker} {','.join(own)}")
    trials = [
        (claimed, utterance, attack or "bonafide", "spoof" if attack else "target" if claimed == own else "nontarget")
        for claimed in dict.fromkeys(row[0] for row in rows)
        for own, utterance, attack in rows
        if claimed == own or not attack
    ]
    return rows, enrolments, trials


def key(attack):
    return "spoof" if attack else "bonafide"


def asvspoof5(root):
    for name, folder in {"train": "flac_T", "dev": "flac_D", "eval": "flac_E_eval"}.items():
        rows, enrolments, trials = _asvspoof_set(root / folder, name)
        stem = root / "ASVspoof5_protocols" / f"ASVspoof5.{name}"
        metadata = [
            f"{speaker} {utterance} F {'C01 2' if name == 'eval' and n % 2 else '- 0'} - - {a or 'bonafide'} {key(a)} -"
            for n, (speaker, utterance, a) in enumerate(rows)
        ]
        write(f"{stem}.tsv" if name == "train" else f"{stem}.track_1.tsv", *metadata)
        if name != "train":
            write(f"{stem}.track_2.enroll.tsv", *enrolments)
            write(f"{stem}.track_2.trial.tsv", *(f"{a} {b} F {attack} {label}" for a, b, attack, label in trials))
    return root


def asvspoof5_challenge(root):
    for name, folder in {"train": "flac_T", "dev": "flac_D", "eval": "flac_E"}.items():
        rows, enrolments, trials = _asvspoof_set(root / folder, name)
        stem = root / f"ASVspoof5.{name}"
        if name != "eval":
            write(f"{stem}.metadata.txt", *(f"{s} {u} M - {a or 'bonafide'} {key(a)}" for s, u, a in rows))
        if name != "train":
            write(f"{stem}.enroll.txt", *enrolments)
            write(f"{stem}.trial.txt", *(f"{a} {b} {label * (name == 'dev')}" for a, b, _, label in trials))
    return root


def asvspoof2019(root):
    for name in SPEAKERS:
        rows, enrolments, trials = _asvspoof_set(root / "LA" / f"ASVspoof2019_LA_{name}" / "flac", name)
        cm, asv = (f"{root}/LA/ASVspoof2019_LA_{it}_protocols/ASVspoof2019.LA.{it}.{name}" for it in ("cm", "asv"))
        write(
            f"{cm}.{'trn' if name == 'train' else 'trl'}.txt", *(f"{s} {u} - {a or '-'} {key(a)}" for s, u, a in rows)
        )
        if name != "train":
            write(f"{asv}.gi.trl.txt", *map(" ".join, trials))
            write(f"{asv}.female.trn.txt", *enrolments[:1])
            write(f"{asv}.male.trn.txt", *enrolments[1:])
    return root


def voxceleb(root):
    for speaker in range(8):
        for take in range(4):
            save(root / "wav" / f"id1000{speaker}" / f"video-{take // 2}" / f"0000{take % 2}.wav", voice(speaker, take))
    return root


def empty_recordings(root, speakers):
    """Add speakers with two sessions each. The files are empty, since `prepare-data` reads only their names."""
    for speaker in speakers:
        for take in range(4):
            write(root / speaker / f"day{take // 2}" / f"{take % 2}.wav")
    return root


def folder(root):
    for speaker in range(8):
        for take in range(6):
            place = f"day {take // 2}" if take < 4 else "spoof/cloned"
            save(root / f"speaker {speaker}" / place / f"{take % 2}.wav", voice(speaker, take, take >= 4))
    return root


def asvspoof2021(root, track, parts=1):
    """Twelve utterances: six of the subset eval, and three each of progress and hidden. Every third is bona fide."""
    key_lines = []
    for number in range(12):
        utterance = f"{track}_E_{2000000 + number}"
        is_spoof = number % 3 > 0
        subset = ("eval", "progress", "eval", "hidden")[number % 4]
        if track == "LA":
            conditions = f"{('alaw', 'none')[number // 6]} ita_tx {'A07' if is_spoof else 'bonafide'}"
            ending = ""
        else:
            conditions = f"{('low_m4a', 'nocodec')[number // 6]} vcc2020 {'Task1-team20' if is_spoof else '-'}"
            ending = " neural_vocoder Task1 team20 FF E" if is_spoof else " bonafide - - - -"
        key_lines.append(f"LA_000{number % 2} {utterance} {conditions} {key(is_spoof)} notrim {subset}{ending}")
        part = root / f"ASVspoof2021_{track}_eval_part0{number % parts}" if parts > 1 else root
        save(part / f"ASVspoof2021_{track}_eval" / "flac" / f"{utterance}.flac", voice(number % 2, number, is_spoof))
    write(root / "keys" / track / "CM" / "trial_metadata.txt", *key_lines)
    return root


def in_the_wild(root):
    rows = ["file,speaker,label"]
    for number in range(12):
        speaker = ("Alec Guinness", "2Pac", "The Notorious B.I.G.")[number % 3]
        is_spoof = number % 2 == 0
        rows.append(f"{number}.wav,{speaker},{'spoof' if is_spoof else 'bona-fide'}")
        save(root / "release_in_the_wild" / f"{number}.wav", voice(number % 3, number, is_spoof))
    write(root / "release_in_the_wild" / "meta.csv", *rows)
    return root


def cm_protocol(root):
    """Returns the protocol, which has ASVspoof 2019's layout and lies beside flac/."""
    rows, _, _ = _asvspoof_set(root / "flac", "dev")
    lines = [f"{speaker} {utterance} - {attack or '-'} {key(attack)}" for speaker, utterance, attack in rows]
    return write(root / "dev.txt", *lines)
