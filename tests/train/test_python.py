"""`run` and `compare` as a program or a notebook calls them."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from runs import DEMO, SITES, small_plan

from secfedner import InputError, run
from secfedner.comparing import compare
from secfedner.models.scoring import TypeScores

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEST = DEMO.test[:4]


def frame_of(documents):
    spans = [[[e.start, e.end, e.label] for e in each.entities] for each in documents]
    return pd.DataFrame({"text": [each.text for each in documents], "label": spans})


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    out = tmp_path_factory.mktemp("<b>") / "<b>"
    settings = {"rounds": [1, 2], "seed": range(1, 3), "labels": ["DATE", "LOC", "ORG", "PER"]}
    return compare(small_plan(), sites=SITES[:3], test=TEST, out=out, workers=1, **settings)


def test_compare_takes_documents_and_lists_and_prints_nothing(comparison, capsys):
    assert [(row["settings"], len(row["runs"])) for row in comparison.rows] == [
        ({"rounds": 1}, 2),
        ({"rounds": 2}, 2),
    ]
    assert comparison.as_json() == json.loads((comparison.folder / "comparison.json").read_text())
    with pytest.raises(InputError, match="Give them again"):
        compare(out=comparison.folder, resume=True)
    again = compare(out=comparison.folder, resume=True, sites=SITES[:3], test=TEST)
    assert again.rows == comparison.rows and tuple(capsys.readouterr()) == ("", "")


def test_a_comparison_and_a_result_display_as_escaped_tables(comparison):
    page = comparison._repr_html_()
    assert "<td>rounds=2</td>" in page and "Verdict" in page
    assert "&lt;b&gt;" in page and "<b>" not in page
    row = TypeScores(precision=0.5, recall=0.25, f1=1 / 3, support=1200)
    result = replace(comparison.table[0].runs[0].result, by_type={"<i>": row})
    page = result._repr_html_()
    assert "<td>&lt;i&gt;</td><td>50.00</td><td>25.00</td><td>33.33</td><td>1,200</td>" in page
    assert "no differential privacy" in page
    private = replace(result, privacy={"epsilon": 3.0, "delta": 1e-5, "unit": "subject"})
    assert "ε ≤ 3" in private._repr_html_()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"round": [1, 2]}, "'round' is not a setting"),
        ({"rounds": []}, "is empty"),
        ({"rounds": [1, "x"]}, "rounds"),
        ({"vectors": [3]}, "`vectors` must be a path"),
        ({"plan": {"rounds": 1}}, "`plan` must be"),
        ({"sites": frame_of(SITES[0])}, "`sites` as a list"),
    ],
)
def test_a_bad_argument_is_named(tmp_path, given, message):
    with pytest.raises(InputError, match=message):
        compare(**given, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_data_frame_is_data(tmp_path):
    plan, frames, test = small_plan(rounds=1), list(map(frame_of, SITES[:3])), frame_of(TEST)
    support = sum(len(each.entities) for each in TEST)
    for name, data in (("sites", frames), ("train", frames[0])):
        given = {name: data, "test": test, "out": tmp_path / name, "workers": 1}
        result = run(plan.replace(clients=3), **given)
        assert sum(row.support for row in result.by_type.values()) == support
        assert run(**given, resume=True) == result
    done = compare(plan, train=frames[0], dev=test, clients=[1, 3], out=tmp_path / "c", workers=1)
    assert len(pd.DataFrame(done.rows)) == 2
