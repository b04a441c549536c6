"""Loading of experiment files."""

import pytest

from orec_sim import Experiment, OrecError
from orec_sim.settings.files import list_built_in_experiments


def test_paths_are_relative_to_experiment_file_and_overrides_take_precedence(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.yaml").write_bytes(
        b"\xef\xbb\xbfData: clouds\r\n\r\nskip-bad: yes\r\nK: 3\r\nseed:\r\n"
    )
    loaded = Experiment.load("sub/a.yaml")
    assert (loaded.data, loaded.skip_bad, loaded.k, loaded.seed) == (
        tmp_path / "sub/clouds",
        True,
        [3],
        0,
    )
    assert loaded.but(scene="clutter").data is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("k: 1\nk: 3", "given twice"),
        ("featurs: esf", "Did you mean"),
        ("a: [", "not valid YAML"),
        ("", "key: value"),
        ("[" * 5000, "not valid"),
    ],
    ids=range(5),
)
def test_invalid_experiment_file_error_names_file_and_cause(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(OrecError, match=f"a.yaml.*{message}"):
        Experiment.load("a.yaml")


@pytest.mark.parametrize("name", list_built_in_experiments())
def test_built_in_experiments_are_valid(name):
    assert Experiment.load(name).model_fields_set
