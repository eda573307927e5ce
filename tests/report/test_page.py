import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace

import numpy as np
import pytest
from outside import fixed_secrets
from runs import DEMO, SITES, private_plan, small_plan

import secfedner
from secfedner.data.document import Sentence, Span, join_sentences, sentences_of
from secfedner.models.scoring import CountTable
from secfedner.report import charts, pages
from secfedner.runs.analysis import LabelCounts, count_entities


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.source = (folder / "report.html").read_text("utf-8")
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += f" {data}"


def report(out, plan, **data):
    with fixed_secrets():
        result = secfedner.run(plan, out=out, workers=1, **data)
    return result, Page(out), json.loads((out / "analysis.json").read_text())


def test_a_runs_page_has_its_figures_loads_nothing_and_holds_no_name(tmp_path):
    plan = small_plan(clients=3, rounds=6, local_epochs=2, global_learning_rate=0.1)
    result, page, analysis = report(tmp_path, plan, train=SITES[3], test=DEMO.test)
    low, high = analysis["overall"]["f1"]
    assert low < result.f1 < high and f"{100 * result.f1:.2f}" in page.text
    assert f"{100 * low:.1f} to {100 * high:.1f}" in page.text
    for part in ("against rounds", "no word, update", "at each site", "no other site", "share an"):
        assert part in page.text
    # A phone shows each figure under the heading that its cell carries.
    assert f'<td data-heading="F1">{100 * result.f1:.2f}<' in page.source
    assert '<td data-heading="Privacy">masked, no DP<' in page.source
    split = page.source.partition("How the entities were split")[2]
    assert re.findall(r"<tr><td>(.*?)</td>", split) == ["All types", *analysis["split"]]
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not page.attributes & {"src", "href"} and not re.search(r"url\(|@import", page.source)
    names = {
        s.words[end - 1]
        for s in sentences_of(SITES[3])
        for _, end, kind in s.spans
        if kind == "PER"
    }
    assert names and not [name for name in names if name in page.source + json.dumps(analysis)]


def test_labels_and_folder_names_stay_text(tmp_path):
    label = '"><script>{{7*7}}</script>'
    documents = [join_sentences([Sentence(("Ada", "left"), (Span(0, 1, label),))] * 3)]
    out = tmp_path / "<img src=x>"
    _, page, _ = report(out, small_plan(clients=3), train=documents, test=documents)
    assert label in page.text and "<img src=x>" in page.text
    assert not page.tags & {"script", "img"}


def test_real_sites_get_no_pooled_counts_and_no_held_out_data_gets_no_scores(tmp_path):
    _, page, analysis = report(tmp_path, small_plan(rounds=1), sites=SITES)
    assert analysis["split"] is analysis["overall"] is None
    assert "nothing was scored" in page.text and "figure" not in page.tags


@pytest.mark.filterwarnings("ignore:There are only")
def test_a_private_runs_page_plots_its_epsilon_and_has_no_exact_counts(tmp_path):
    result, page, analysis = report(tmp_path, private_plan(clients=3), train=SITES[3], dev=SITES[0])
    spent = [entry["epsilon"] for entry in result.history]
    assert spent == sorted(set(spent)) and spent[-1] == result.privacy["epsilon"]
    assert "the ε spent so far" in page.text and "δ = 1e-05, per subject" in page.text
    assert analysis["split"] is None and "at each site" not in page.text


def test_entities_are_counted_by_site():
    def site(*names):
        return [
            Sentence((name,), (Span(0, 1, "LOC" if name == "Rome" else "PER"),)) for name in names
        ]

    sites = [site("Ada", "Ada", "Bo", "Rome"), site("Ada", "Cy", "Di", "Di"), site("Ada", "Bo")]
    assert count_entities(sites, ["LOC", "PER"]) == {
        "LOC": LabelCounts(mentions=[1, 0, 0], unique=[1, 0, 0], shared_by=[1, 0, 0]),
        "PER": LabelCounts(mentions=[3, 4, 2], unique=[0, 2, 0], shared_by=[2, 1, 1]),
    }


def test_an_interval_is_as_wide_as_the_binomials():
    entity = (Span(0, 1, "PER"),)
    overall, by_type = CountTable(
        [Sentence(("Ada",), entity)] * 1000, [entity] * 800 + [()] * 200
    ).bootstrap()
    half_width = 1.96 * np.sqrt(0.8 * 0.2 / 1000)
    assert overall.recall == pytest.approx([0.8 - half_width, 0.8 + half_width], abs=0.004)
    assert overall.precision == [1, 1] and by_type == {"PER": overall}
    assert overall.f1 == pytest.approx([2 * r / (1 + r) for r in overall.recall], abs=1e-4)


def test_a_point_lies_at_its_ticks_and_a_level_spans_the_chart():
    series = [charts.Series("a", [(1, 80), (10, 90)], 0), charts.Series("b", [(0, 86)], 1, True)]
    chart = charts.line_chart("", "", series, is_log=True)
    x, y = ({text: place for place, text in axis.ticks} for axis in (chart.x, chart.y))
    assert chart.series[0].points == [(x["1"], y["80"]), (x["10"], y["90"])]
    assert chart.series[1].points == [(charts.LEFT, y["86"]), (charts.RIGHT, y["86"])]
    assert x["2"] - x["1"] == pytest.approx(x["10"] - x["5"], abs=0.2) and y["90"] < y["80"]


def test_f1_is_plotted_against_what_a_peer_finds_with_one_marker_on_its_interval():
    def row(f1, share):
        found = {"tpr": share, "tpr_interval": [0, 0.4]}
        peer = share and {"names": found, "words": found | {"tpr": 0.4}}
        return SimpleNamespace(name="", mean=lambda _: f1, peer=peer)

    names, words = charts.by_peer([row(0.5, None), row(0.8, 0.2), row(0.9, 0.3)])
    x, y = ({text: place for place, text in axis.ticks} for axis in (names.x, names.y))
    assert [line.style for line in names.series] == [1, 2] and x["100"] == charts.RIGHT
    assert names.series[0].points == [(x[share], y["80"]) for share in ("0", "20", "40")]
    assert names.series[0].marked == [(x["20"], y["80"])]
    assert words.series[1].marked == [(x["40"], y["90"])] and not charts.by_peer([row(1, None)])


def test_each_of_many_types_has_a_named_row_of_bars_on_its_own_scale():
    split = {f"T{n}": LabelCounts([4 * n, 0, n], [0, 0, 0], [900, 1, 0]) for n in range(1, 23)}
    chart = charts.split_chart(split)
    rows = dict(chart.rows)
    assert list(rows) == ["All types", *split]
    assert [bar.entities for bar in rows["All types"][0].bars] == [4 * 253, 253]
    for label in split:
        mentions, unique, shared = rows[label]
        assert mentions.tallest == split[label].mentions[0] and not unique.bars
        assert [(bar.number, bar.height) for bar in mentions.bars] == [(1, 100), (3, 25)]
        assert shared.bars[1].height > 5  # one beside 900
    middles = {number: x for x, number in chart.ticks}
    for bar in mentions.bars:
        assert bar.x + bar.width / 2 == pytest.approx(middles[bar.number], abs=0.02)


def test_ten_lines_differ_without_their_colours():
    series = [charts.Series("", [(1, 80)], style) for style in range(10)]
    template = pages._TEMPLATES.get_template("charts.html").module
    figure = template.figure(charts.line_chart("", "", series))
    assert len(set(re.findall(r'<g class="c\d">(.*?)</g>', figure, re.DOTALL))) == 10
