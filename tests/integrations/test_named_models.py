"""`starter:LOCALE` and `rules` in each way to tag and redact, and a starter on foreign text."""

import asyncio
import json
from types import SimpleNamespace

import pyarrow as pa
import pytest
import spacy
from pyspark import cloudpickle
from pyspark.sql import types

from secfedner import InputError, Redactor, Tagger, evaluate, redact_files, spark
from secfedner._progress import Progress
from secfedner.integrations.service import serving
from secfedner.models.rules import NO_MODEL
from secfedner.models.storage import save_model
from secfedner.presidio import SecfednerRecognizer
from secfedner.spark import _executor
from secfedner.starter.building import build_starter

STARTER = "starter:en_GB"
NOTE = "Dr Susan Miller saw the patient. Write to zyx@example.org."
BY_RULES = "Dr Susan Miller saw the patient. Write to [EMAIL]."
GERMAN = (
    "Sie wurde von Frau Zyxow in der Klinik gesehen, und die Wunde ist auch nicht mehr zu sehen.\n"
)
MISFIT = "does not fit the text in German.* it is the starter for English.* Use starter:de_DE,"


@pytest.fixture(scope="module")
def small_starter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("starter") / "en_GB"
    save_model(folder, *build_starter("en_GB", Progress(), notes=300), None)
    return folder


@pytest.fixture(autouse=True)
def in_the_cache(small_starter, monkeypatch, tmp_path):
    monkeypatch.setattr("secfedner.redact.model.cached_starter", lambda *_: small_starter)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note.txt").write_text(NOTE)
    (tmp_path / "german.txt").write_text(GERMAN * 20)


def test_tag_takes_a_starter_and_refuses_rules(command, monkeypatch):
    status, out, err = command("tag", STARTER, "note.txt")
    assert (status, err) == (0, "") and "Miller" in str(json.loads(out)["entities"])
    status, out, err = command("tag", "rules", "note.txt")
    assert (status, out) == (2, "") and "`rules` has no model" in err
    monkeypatch.setattr("secfedner.redact.model.lacking_a_language", lambda _: "A caveat.")
    assert "A caveat." in command("tag", STARTER, "note.txt")[2]


def test_redact_takes_both_and_gives_the_caveats(command):
    status, out, err = command("redact", STARTER, "note.txt")
    assert (status, err) == (0, "") and "Miller" not in out
    status, out, err = command("redact", "rules", "note.txt")
    assert (status, out) == (0, BY_RULES) and "`rules` has no model" in err
    with pytest.warns(UserWarning, match="`rules` has no model"):
        assert redact_files("rules", "german.txt", "out.txt").warnings == [NO_MODEL]


def test_evaluate_takes_both(tmp_path):
    entities = [{"start": 3, "end": 15, "label": "DOCTOR"}]
    (tmp_path / "gold.jsonl").write_text(json.dumps({"text": NOTE, "entities": entities}))
    with pytest.warns(UserWarning, match="`rules` has no model"):
        by_rules = evaluate("rules", "gold.jsonl")
    by_starter = evaluate(STARTER, "gold.jsonl")
    assert NO_MODEL in by_rules.warnings and NO_MODEL not in by_starter.warnings
    assert by_rules.scores.recall == 0 < by_starter.scores.recall


def test_python_redacts_with_rules_and_tags_only_with_a_model():
    with pytest.warns(UserWarning, match="`rules` has no model"):
        rules = Tagger.load("rules")
    assert rules.redact(NOTE) == BY_RULES
    for use in (
        lambda: rules.tag(NOTE),
        lambda: rules.pipe([NOTE]),
        lambda: SecfednerRecognizer(rules, language="en"),
    ):
        with pytest.raises(InputError, match="would find nothing"):
            use()
    recogniser = SecfednerRecognizer(Tagger.load(STARTER), language="en")
    assert any("Miller" in NOTE[each.start : each.end] for each in recogniser.analyze(NOTE, None))


def test_spacy_saves_a_starter_with_the_pipeline_and_refuses_rules(tmp_path, monkeypatch):
    nlp = spacy.blank("en")
    nlp.add_pipe("secfedner", config={"model": STARTER})
    nlp.to_disk(tmp_path / "saved")
    monkeypatch.delattr("secfedner.redact.model.cached_starter")
    assert "Miller" in str(spacy.load(tmp_path / "saved")(NOTE).ents)
    with pytest.raises(InputError, match="would find nothing"), pytest.warns(UserWarning):
        spacy.blank("en").add_pipe("secfedner", config={"model": "rules"})


def test_a_misfit_is_not_released_unless_the_user_insists(command, tmp_path):
    before = set(tmp_path.iterdir())
    for flags in (), ("--out=out.txt", "--preview=p.html", "--new-key=key", "--spans=s.jsonl"):
        status, out, err = command("redact", STARTER, "german.txt", *flags)
        assert (status, out) == (2, "") and "--allow-misfit" in err and "Zyx" not in err
    assert set(tmp_path.iterdir()) == before
    status, out, err = command("redact", STARTER, "german.txt", "--allow-misfit")
    assert status == 0 and out and "does not fit" in err
    with pytest.raises(InputError, match=f"{MISFIT}.*`allow_misfit=True`"):
        redact_files(STARTER, "german.txt", "out.txt")


def test_a_preview_and_a_review_show_a_misfit(command, tmp_path):
    status, _, err = command("redact", STARTER, "german.txt", "--preview=p.html", "--review=r.json")
    assert status == 0 and "does not fit" in err
    assert "does not fit" in (tmp_path / "p.html").read_text("utf-8")


def test_a_redactor_refuses_before_it_gives_the_first_text():
    tagger = Tagger.load(STARTER)
    with pytest.raises(InputError, match=MISFIT):
        next(Redactor(tagger).pipe([GERMAN] * 20))
    assert len(list(Redactor(tagger, allow_misfit=True).pipe([GERMAN] * 20))) == 20
    assert tagger.redact(GERMAN * 20, allow_misfit=True)


def answers(command, monkeypatch, arguments, requests):
    """What `serve` says to each request. They go straight to its app, in place of the server."""
    statuses, bodies = [], []

    async def send(message):
        if "status" in message:
            statuses.append(message["status"])
        else:
            bodies.append(json.loads(message["body"]))

    async def ask(app):
        headers = [(b"host", b"localhost"), (b"content-type", b"application/json")]
        for path, texts in requests:
            messages = asyncio.Queue()
            body = json.dumps({"texts": texts}).encode()
            messages.put_nowait({"type": "http.request", "body": body})
            scope = {"type": "http", "method": "POST", "path": path, "query_string": b""}
            await app(scope | {"headers": headers}, messages.get, send)

    def server(config):
        return SimpleNamespace(run=lambda _: asyncio.run(ask(config.app)))

    monkeypatch.setattr(serving.uvicorn, "Server", server)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    assert command("serve", *arguments, "--listen=127.0.0.1:0", "--workers=1")[0] == 0
    return statuses, bodies


def test_the_service_redacts_with_rules_and_refuses_to_tag(command, monkeypatch):
    requests = ("/redact", [NOTE]), ("/tag", [NOTE])
    statuses, (redacted, tagged) = answers(command, monkeypatch, ["rules"], requests)
    assert statuses == [200, 422] and "would find nothing" in tagged["detail"]
    assert redacted == {"texts": [BY_RULES], "warnings": [NO_MODEL]}


def test_the_service_adds_up_a_misfit_over_requests(command, monkeypatch):
    requests = [("/redact", [GERMAN * 8])] * 2 + [("/redact", ["It is not in the notes."])]
    statuses, bodies = answers(command, monkeypatch, [STARTER], requests)
    assert statuses == [200, 422, 200] and "starter:de_DE" in bodies[1]["detail"]
    assert answers(command, monkeypatch, [STARTER, "--allow-misfit"], requests)[0] == [200] * 3


def task_of(model, **settings):
    """The function that Spark would run on an executor, after its way there."""
    schema = types.StructType([types.StructField("note", types.StringType())])
    frame = SimpleNamespace(columns=["note"], schema=schema, isStreaming=False)
    frame.mapInArrow = lambda function, _: cloudpickle.dumps(function)
    function = cloudpickle.loads(spark.redact(frame, "note", model, **settings))
    _executor._loaded.cache_clear()
    return lambda texts: next(function([pa.record_batch({"note": texts})]))["note"].to_pylist()


def test_a_spark_executor_needs_no_cache_and_refuses_a_misfit(small_starter, tmp_path):
    expected = Tagger.load(STARTER).redact(NOTE)
    task, insisting = task_of(STARTER), task_of(STARTER, allow_misfit=True)
    small_starter.rename(tmp_path / "elsewhere")
    try:
        assert task([NOTE]) == [expected]
        with pytest.raises(InputError, match=MISFIT):
            task([GERMAN] * 20)
        assert len(insisting([GERMAN] * 20)) == 20
    finally:
        (tmp_path / "elsewhere").rename(small_starter)


def test_spark_takes_rules():
    with pytest.warns(UserWarning, match="`rules` has no model"):
        assert task_of("rules")([NOTE]) == [BY_RULES]
