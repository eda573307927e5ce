"""Whether spaCy, Presidio, HTTP and Spark give what the command line gives for the same notes."""

import argparse
import http.client
import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import spacy
from common import report
from presidio_analyzer import AnalyzerEngine, RecognizerRegistry
from presidio_analyzer.nlp_engine import SpacyNlpEngine
from service import COMMAND, JSON, serving

from secfedner import Tagger
from secfedner.presidio import SecfednerRecognizer
from secfedner.spark import redact

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from cluster import cluster

Spans = list[tuple[int, int, str]]


def spans_of(rows: list[dict[str, Any]]) -> Spans:
    return [(row["start"], row["end"], row["label"]) for row in rows]


def lines_of(*words: object) -> list[dict[str, Any]]:
    out = subprocess.run([*COMMAND, *words], capture_output=True, check=True).stdout
    return list(map(json.loads, out.splitlines()))


def by_presidio(model: Path, language: str, texts: list[str]) -> list[Spans]:
    nlp, tagger = SpacyNlpEngine(), Tagger.load(model)
    nlp.nlp, same = {language: spacy.blank(language)}, {label: label for label in tagger.labels}
    own = SecfednerRecognizer(tagger, language=language, labels=same)
    registry = RecognizerRegistry([own], supported_languages=[language])
    engine = AnalyzerEngine(registry, nlp, supported_languages=[language])
    results = (engine.analyze(text, language) for text in texts)
    return [sorted((r.start, r.end, r.entity_type) for r in own) for own in results]


def post(port: int, path: str, body: dict[str, Any]) -> dict[str, Any]:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", path, json.dumps(body).encode(), JSON)
    return json.loads(connection.getresponse().read())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="a folder of .txt files")
    parser.add_argument("--language", default="es")
    parser.add_argument("--profile", type=Path, help="also compare Spark's surrogates and shifts")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    model, nlp = arguments.model, spacy.blank(arguments.language)
    tagged = lines_of("tag", model, *sorted(arguments.notes.glob("*.txt")))
    texts, entities = [row["text"] for row in tagged], [spans_of(r["entities"]) for r in tagged]
    pairs = zip(nlp.pipe(texts), entities, strict=True)
    misfits = sum(doc.char_span(*span) is None for doc, spans in pairs for span in spans)
    figures = {"notes": len(texts), "entities": sum(map(len, entities))}
    figures["entities_that_do_not_fit_spacys_tokens"] = misfits

    def compare(name: str, found: list[Any], expected: list[Any]) -> None:
        figures[f"notes_alike_{name}"] = sum(a == b for a, b in zip(found, expected, strict=True))

    nlp.add_pipe("secfedner", config={"model": str(model)})
    found = [[(s.start_char, s.end_char, s.label_) for s in doc.ents] for doc in nlp.pipe(texts)]
    compare("in_spacy", found, entities)
    compare("in_presidio", by_presidio(model, arguments.language, texts), entities)
    with tempfile.TemporaryDirectory() as name:
        table, spans, key = (Path(name, each) for each in ("notes.jsonl", "spans.jsonl", "key"))
        rows = ({"id": n, "patient": f"p-{n // 4}", "text": t} for n, t in enumerate(texts))
        table.write_text("".join(json.dumps(row) + "\n" for row in rows))
        words = "redact", model, table, "--text-field=text", "--keep=id"
        redacted = [row["text"] for row in lines_of(*words, "--drop=patient", "--spans", spans)]
        replaced = [json.loads(line)["spans"] for line in spans.read_text().splitlines()]
        with serving(model, 2) as (port, _):
            found = [spans_of(post(port, "/tag", {"texts": [t]})["entities"][0]) for t in texts]
            compare("in_http_tag", found, entities)
            answer = post(port, "/redact", {"texts": texts, "spans": True})
            compare("in_http_redact", answer["texts"], redacted)
            compare("in_http_redact_spans", answer["spans"], replaced)
        with cluster(Path(name)) as spark:
            frame = spark.read.json(str(table)).repartition(5)
            found = redact(frame, "text", model, keep="id", drop="patient").sort("id").collect()
            compare("in_spark", [row.text for row in found], redacted)
            if profile := arguments.profile:
                key.write_text(secrets.token_hex(32))
                rows = lines_of(*words, "--subject=patient", "--profile", profile, "--key", key)
                keyed = redact(
                    frame, "text", model, subject="patient", keep="id", profile=profile, key=key
                )
                found = [row.asDict() for row in keyed.drop("secfedner_warnings").collect()]
                compare("in_spark_by_subject", sorted(found, key=lambda row: row["id"]), rows)
    report(figures, arguments.json)


if __name__ == "__main__":
    main()
