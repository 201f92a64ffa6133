import os
import pickle
from pathlib import Path

import kaldi_native_io as kaldi
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.ark import read_ark, read_entries, read_vectors, write_ark
from tests.support import refusal, save, voice, write

KEYS = st.text(st.characters(categories=["L", "N"], include_characters="/-."), min_size=1)
MATRICES = arrays(np.float32, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e6, 1e6, width=32))
VECTORS = {"a": np.float32([1, 2, 3]), "b/é": np.float32([-0.5, 0, 8])}


@given(st.dictionaries(KEYS, MATRICES, min_size=1))
def test_arks_round_trip_and_kaldi_reads_them(tmp_path_factory, entries):
    path = tmp_path_factory.getbasetemp() / "round-trip.ark"
    write_ark(path, entries.items())
    with kaldi.SequentialFloatMatrixReader(f"ark:{path}") as reader:
        theirs = {key: np.array(matrix) for key, matrix in reader}
    np.testing.assert_equal(theirs, entries)
    np.testing.assert_equal(dict(read_ark(path)), entries)


@pytest.mark.parametrize("kind", ["Float", "Double"])
@pytest.mark.parametrize("mode", ["b", "t"])
@pytest.mark.parametrize("name", ["x.ark", "x.scp"])
def test_kaldis_own_vectors_are_read(kind, mode, name):
    with getattr(kaldi, f"{kind}VectorWriter")(f"ark,scp,{mode}:x.ark,x.scp") as writer:
        for key, vector in VECTORS.items():
            writer.write(key, vector.astype(np.float32 if kind == "Float" else float))
    keys, vectors = read_vectors(Path(name))
    np.testing.assert_equal(dict(zip(keys.to_pylist(), vectors)), VECTORS)


@pytest.mark.parametrize("part", ["[0:1]", "[2:2]", "[1:3,0:1]", "[:,1:2]", "[3:6]"])
def test_ranges_select_what_kaldi_selects(part):
    [offset] = write_ark(Path("x.ark"), [("a", np.arange(15).reshape(5, 3))])
    write("x.scp", f"a x.ark:{offset}{part}")
    with kaldi.SequentialFloatMatrixReader("scp:x.scp") as reader:
        theirs = {key: np.array(matrix) for key, matrix in reader}
    np.testing.assert_equal(dict(read_entries([("a", f"x.ark:{offset}{part}")])), theirs)


@pytest.mark.parametrize("part", ["[3:1]", "[0:9]", "[5:5]", "[0:1,0:3]", "[0:1,0:1,0:1]", "[1]"])
def test_a_range_outside_the_matrix_is_refused(part):
    [offset] = write_ark(Path("x.ark"), [("a", np.zeros((5, 3)))])
    with pytest.raises(SasvkitError, match="the range does not fit"):
        list(read_entries([("a", f"x.ark:{offset}{part}")]))


def test_an_ark_cut_anywhere_inside_an_entry_is_refused():
    path = Path("x.ark")
    start = int(write_ark(path, VECTORS.items())[1]) - len("b/é ".encode())
    for size in range(path.stat().st_size - 1, start, -1):
        os.truncate(path, size)
        with pytest.raises(SasvkitError, match="cut short"):
            read_vectors(path)


def test_a_pickle_is_never_loaded():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    Path("x.ark").write_bytes(b"a PKL" + pickle.dumps(Trap()))
    assert "pickles are never read" in refusal("import-branch --branch asv --embeddings x.ark")
    assert not Path("sprung").exists() and not Path("exp/asv").exists()


def test_only_wav_scp_may_hold_a_pipe(finished):
    write("own/wav.scp", f"a {save('a.wav', voice(0, 0))}")
    write("own/feats.scp", "a touch sprung |")
    assert "only wav.scp" in refusal("extract --branch asv own --allow-pipes")
    assert "only wav.scp" in refusal("import-branch --branch other --task asv --embeddings own/feats.scp")
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("entries", "message"),
    [([("a", [1]), ("a", [2])], "duplicate"), ([("a", [1]), ("b", [1, 2])], "one length"), ([("a", [np.nan])], "NaN")],
)
def test_unusable_embeddings_are_refused(entries, message):
    write_ark(Path("x.ark"), entries)
    assert message in refusal("import-branch --branch asv --embeddings x.ark")
