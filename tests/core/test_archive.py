import json
from pathlib import Path

import numpy as np
import pytest
from helpers import low_rank

import rankfill as rf

STORED = sorted((Path(__file__).parents[1] / "models").glob("*.rankfill"))


@pytest.mark.filterwarnings("ignore::rankfill.RankfillWarning")
@pytest.mark.parametrize("path", [p for p in STORED if "recommender" not in p.name], ids=lambda path: path.name)
def test_stored_models_open_whole(path):
    """Each file was written in the format that its name gives, and must never be written again."""
    model, expected = rf.load(path), np.load(path.with_suffix(".npz"))
    np.testing.assert_allclose(model.estimate(), expected["estimate"], atol=1e-6)
    np.testing.assert_allclose(model.transform(expected["new"]), expected["filled"], atol=1e-4)
    assert len(model.search_) == expected["trials"]


def test_damaged_and_newer_files(tmp_path):
    path = tmp_path / "model"
    rf.SoftImpute(1.0).fit(low_rank()[0]).save(path)
    whole, arrays = path.read_bytes(), dict(np.load(path))
    for damaged in (b"", b"text", whole[: len(whole) // 2], whole[:300] + b"\xff" * 8 + whole[308:]):
        path.write_bytes(damaged)
        with pytest.raises(rf.RankfillError, match="damaged"):
            rf.load(path)
    header = json.dumps({**json.loads(arrays["header"].tobytes()), "version": 99})
    np.savez(tmp_path / "newer.npz", **{**arrays, "header": np.frombuffer(header.encode(), np.uint8)})
    with pytest.raises(rf.RankfillError, match="Upgrade"):
        rf.load(tmp_path / "newer.npz")
    with pytest.raises(rf.RankfillError, match="No such file"):
        rf.load(tmp_path / "absent")


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model", rf.MeanImputer().fit([[1.0]])
    model.save(path)

    def full_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(rf.RankfillError, match="No space"):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert rf.load(path).means_.tolist() == [1.0]
