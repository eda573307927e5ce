import datetime
import json
import os
import secrets
import shutil
import signal
import tomllib
from dataclasses import replace

import pyarrow as pa
import pytest
from cluster import cluster, executors
from pyspark import cloudpickle
from runs import DEMO

from secfedner import InputError, RunError
from secfedner.redact.model import ModelPaths
from secfedner.redact.profile import Profile
from secfedner.spark import _driver, _executor, redact

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PROFILE = 'locale = "en_GB"\n[operators]\nPER = "surrogate:name"\nDATE = "shift"\n'
NAMES = "id", "patient", "name", "note"
NOTES = [document.text for document in DEMO.test]


def rows():
    """A patient's first note has a name, Fever, that only a later row knows. The ids vary."""
    for number in range(120):
        patient = number % 40
        name = f"Zyxwvut {'Fever' * (patient % 2)}"
        subject = (f"{patient}", f" {patient}.0", f"{patient} ")[number // 40]
        note = f"{NOTES[number % len(NOTES)]}\nNo fever today. Said zyxwvut."
        yield number, subject, name if number >= 80 else None, note
    yield from [(120, None, None, NOTES[0]), (121, "", None, NOTES[1]), (122, "3", None, None)]


@pytest.fixture
def files(tmp_path):
    (tmp_path / "profile.toml").write_text(PROFILE)
    (tmp_path / "key").write_text(secrets.token_hex(32))
    return {"profile": tmp_path / "profile.toml", "key": tmp_path / "key"}


def by_the_command(command, model, tmp_path):
    lines = (json.dumps(dict(zip(NAMES, row, strict=True))) for row in rows())
    (tmp_path / "notes.jsonl").write_text("\n".join(lines))
    flags = "--text-field=note", "--subject=patient", "--known=name=PER", "--profile=profile.toml"
    _, out, _ = command("redact", model, "notes.jsonl", *flags, "--key=key", "--keep=id")
    return [tuple(json.loads(line).values()) for line in out.splitlines()]


@pytest.mark.skipif(not shutil.which("java"), reason="Java is not installed")
def test_two_executors_agree_with_the_command_and_outlive_a_kill(command, model, files, tmp_path):
    expected, key = by_the_command(command, model, tmp_path), files["key"].read_text()
    assert len(expected) == 123 and "zyx" not in str(expected).lower()
    assert ["No fever today" in row[3] for row in expected[:40]] == [True, False] * 20
    settings = {
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.shuffle.partitions": "6",
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "7",
    }
    (folder := tmp_path / "cluster").mkdir()
    with cluster(folder, settings) as spark:
        notes = spark.read.schema("id long, patient string, name string, note string")
        notes = notes.json(str(tmp_path / "notes.jsonl"))
        given = {"subject": "Patient", "known": {"name": "PER"}, **files}
        redacted = redact(notes, "note", model, keep="id", **given)
        assert sorted(tuple(row)[:4] for row in redacted.collect()) == expected
        logs = [path.read_text() for path in folder.glob("home/work/*/*/stderr")]
        assert [log.count("secfedner loaded its model") for log in logs] == [1, 1]

        victims, killed = executors(folder), tmp_path / "killed"

        def kill_own_executor_once(batches):
            for batch in batches:
                yield batch
                with open(f"/proc/{os.getppid()}/stat") as status:  # noqa: PTH123
                    executor = int(status.read().split()[3])
                if executor == victims[0] and not killed.exists():
                    killed.touch()
                    os.kill(executor, signal.SIGKILL)

        out = str(tmp_path / "out")
        given["profile"] = Profile(**tomllib.loads(PROFILE))
        redacted = redact(notes, "note", model, keep="id", **given)
        redacted.mapInArrow(kill_own_executor_once, redacted.schema).write.parquet(out)
        assert killed.exists() and victims[0] not in executors(folder)
        assert sorted(tuple(row)[:4] for row in spark.read.parquet(out).collect()) == expected

        plan = redacted._jdf.queryExecution().toString()
        check_refusals(spark, notes, model, files)
        check_linked_rows(spark, model, files)
    written = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert key not in plan and not any(key.encode() in content for content in written.values())
    # Spark's shuffle files do hold the notes.
    logs = b"".join(content for path, content in written.items() if "scratch" not in path.parts)
    assert b"SparkListenerExecutorRemoved" in logs and b"MapInArrow" in logs
    assert b"Said zyx" not in logs


def check_refusals(spark, notes, model, files):
    """In the cluster's test, since a second Spark would take long to start."""
    stream = spark.readStream.format("rate").load()
    for frame, settings, cause in [
        (notes, {"subject": "patient"}, "must name a key file"),
        (notes, {"profile": files["profile"]}, "must name a key file"),
        (notes, {"drop": "name"}, "unseen: id patient. Give each to `drop`"),
        (notes, {"keep": "name", "drop": ["name"]}, "disagree"),
        (notes, {"keep": [1]}, "a list of names"),
        (notes.selectExpr("note", "current_date() as d"), {"keep": "d", **files}, "undoes"),
        (notes, {"key": b"k" * 32}, "path of a key file"),
        (notes, {"key": "Zyxwvut" * 50}, "path of a key file"),
        (notes, {"known": {"nmae": "PER"}}, "no column 'nmae', which `known` names"),
        (notes.selectExpr("id as note"), {}, "holds no strings"),
        (notes.selectExpr("note", "true as p"), {"subject": "p"}, "holds no ids"),
        (notes.selectExpr("note", "name as NOTE"), {}, "must differ in name"),
        (notes.selectExpr("note", "1 as `a.b`"), {}, "in its name"),
        (stream.selectExpr("'a' as note", "value"), {"subject": "value"}, "foreachBatch"),
        ([], {}, "a Spark DataFrame"),
    ]:
        with pytest.raises(InputError, match=cause) as refused:
            redact(frame, "note", model, **settings)
        assert "Zyxwvut" not in str(refused.value)
    dropped = redact(notes, "note", model, drop=["id", "Patient", "name"])
    assert dropped.columns == ["note", _executor.WARNINGS]
    options = job_for(model, files, "p")[1].options
    columns = _driver.Columns(["p", "note"], options, _driver.Remarks())
    for value, plain in (("cast(7 as decimal(38, 0))", "7"), ("double('nan')", None)):
        ids = spark.sql(f"select {value} as p, 'a' as note")
        assert _driver._with_plain_ids(ids, columns).first().p == plain


def check_linked_rows(spark, model, files):
    spark.conf.set("spark.sql.shuffle.partitions", "1")
    rows = "('7', 1, 'a', 'a', ''), (' 7.0', 2, 'a ', null, ''), (null, 3, 'b', 'b', '')"
    frame = spark.sql(f"select * from values {rows} as t(patient_id, visit, x, partial, note)")
    given = {"keep": "patient_id", "drop": ["visit", "x", "partial"], **files}
    for subject in (None, "visit", "partial"):
        with pytest.raises(InputError, match=r'patient_id looks like .* subject="none"'):
            redact(frame, "note", model, subject=subject, **given)
    for subject in ("none", "x", "patient_id"):
        assert "patient_id" in redact(frame, "note", model, subject=subject, **given).columns


def job_for(model, files, subject=None, keep=()):
    paths = ModelPaths(model=str(model), vectors=None, encoder=None)
    job = _executor.SparkJob(
        text_fields=("note",), subject=subject, keep=keep, model=paths, **files
    )
    loaded = job.load()
    return replace(job, digest=loaded.digest), loaded


def test_the_closure_holds_no_key_and_an_executor_with_another_key_refuses(model, files):
    job, _ = job_for(model, files)
    closure = cloudpickle.dumps(job.redact)
    assert files["key"].read_bytes() not in closure and len(closure) < 2000
    files["key"].write_text(secrets.token_hex(32))
    with pytest.raises(InputError, match="differs from the driver's"):
        list(job.redact([]))


def test_a_text_that_cannot_be_read_becomes_null_and_its_neighbours_go_on(model, files):
    texts = [NOTES[0].encode(), b"Zyxwvut " + b"x" * 100_001, b"M\xfcller", b"", None]
    column = pa.array(texts).view(pa.string())
    other = pa.array([b"\xff"] * 5).view(pa.string())
    job, _ = job_for(model, files, keep=("x",))
    (redacted,) = job.redact([pa.record_batch({"note": column, "x": other})])
    notes, warnings = redacted.drop_columns("x").to_pydict().values()
    assert notes[0] not in (None, NOTES[0]) and notes[1:] == [None, None, "", None]
    assert "null, since a word has over" in warnings[1] and "not UTF-8" in warnings[2]
    assert warnings[3:] == [None, None]


def test_a_name_at_any_depth_of_a_kept_column_or_a_date_fails_the_job(model, files):
    name = next(entity.text for entity in DEMO.test[0].entities if entity.label == "PER")
    columns = {"a": [{"b": [name]}], "c": [[[name]]], "d": [name.encode()], "e": [{"f": 1.5}]}
    columns["m"] = pa.array([[("who", name)]], pa.map_(pa.string(), pa.string()))
    columns["t"] = [{"on": datetime.date(1951, 2, 3)}]
    job, _ = job_for(model, files, keep=tuple(columns))
    with pytest.raises(InputError, match="Give the column to `drop`") as refused:
        list(job.redact([pa.record_batch({"note": NOTES[:1]} | columns)]))
    assert [key for key in columns if f"column {key} holds" in str(refused.value)] == [*"acdmt"]
    assert name not in str(refused.value)


def test_a_bug_and_an_endless_subject_give_errors_that_quote_nothing(model, files, monkeypatch):
    job, _ = job_for(model, files, "patient")
    batch = pa.record_batch({"note": ["Zyxwvut"], "patient": ["unknown"]})
    monkeypatch.setattr(_executor, "SUBJECT_BYTES", 100)
    with pytest.raises(InputError, match="set it to null"):
        list(job.redact(job.with_groups([batch] * 10)))
    monkeypatch.setattr(_executor.Operators, "finish", lambda _, record, __: int(record.texts[0]))
    with pytest.raises(RunError, match="ValueError") as failed:
        list(job.redact(job.with_groups([batch])))
    assert "Zyxwvut" not in str(failed.value) and failed.value.__suppress_context__
