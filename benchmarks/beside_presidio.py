"""Redaction beside Presidio's, on the same annotated notes, in CPU time.

It needs presidio-analyzer, presidio-anonymizer and the spaCy model. Presidio keeps its default
recognisers and settings, and has not been trained on the corpus.
"""

import argparse
import gc
import statistics
import time
from pathlib import Path

import numpy as np
import tldextract
from common import report
from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine
from presidio_analyzer.nlp_engine import NlpEngineProvider
from presidio_anonymizer import AnonymizerEngine
from threadpoolctl import threadpool_limits

from secfedner import Redactor, Tagger, read
from secfedner._progress import Progress
from secfedner.data.options import ReadWarnings
from secfedner.models.tagging import Pipeline
from secfedner.redact.budget import Outcome, outcomes_of, subjects_of, summary
from secfedner.redact.profile import Profile

SPACY_MODELS = {
    "en": "en_core_web_lg",
    "es": "es_core_news_md",
    "de": "de_core_news_md",
    "fr": "fr_core_news_md",
}
FIGURES = ("word_recall", "word_precision", "documents_clean")


def analyser_for(language: str) -> BatchAnalyzerEngine:
    # Presidio's e-mail check would otherwise download a list of domains.
    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    settings = NlpEngineProvider().nlp_configuration
    settings["models"] = [{"lang_code": language, "model_name": SPACY_MODELS[language]}]
    engine = NlpEngineProvider(nlp_configuration=settings).create_engine()
    return BatchAnalyzerEngine(AnalyzerEngine(nlp_engine=engine, supported_languages=[language]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("notes", type=Path, help="annotated notes that the model has not seen")
    parser.add_argument("--language", choices=SPACY_MODELS, default="en")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    # Threads that wait for each other would add to the CPU time.
    threadpool_limits(1)
    notes = read(arguments.notes)
    texts, analyser = [note.text for note in notes], analyser_for(arguments.language)
    anonymiser, found = AnonymizerEngine(), []

    def presidio(part: list[str]) -> list:
        own = analyser.analyze_iterator(part, arguments.language, batch_size=32)
        found.extend(own)
        return [anonymiser.anonymize(*each) for each in zip(part, own, strict=True)]

    # Neither side should pay for the garbage collector's walks over the other's model.
    gc.freeze()
    redactor = Redactor(Tagger.load(arguments.model))
    sides = {"secfedner": lambda part: list(redactor.pipe(part)), "presidio": presidio}
    # Each note is read once, since both sides remember words. The first part warms them up.
    parts = np.array_split(np.array(texts, object), arguments.repeats + 1)
    speeds: dict[str, list[float]] = {name: [] for name in sides}
    for part in map(list, parts):
        for name, side in sides.items():
            began = time.process_time()
            side(part)
            words = sum(len(text.split()) for text in part)
            speeds[name].append(words / (time.process_time() - began))
    speed = {name: statistics.median(own[1:]) for name, own in speeds.items()}
    pipeline = Pipeline.load(arguments.model, None, None, Progress())
    outcomes = {
        "secfedner": outcomes_of(notes, pipeline, Profile(), None, ReadWarnings()),
        "presidio": [
            Outcome.of(note, [(span.start, span.end, "") for span in spans])
            for note, spans in zip(notes, found, strict=True)
        ],
    }
    figures = {}
    for side, own in outcomes.items():
        every = summary(own, subjects_of(notes), None)
        figures[side] = {name: round(every[name], 4) for name in FIGURES}
        figures[side]["words_a_second"] = round(speed[side])
    report(figures | {"speedup": speed["secfedner"] / speed["presidio"]}, arguments.json)


if __name__ == "__main__":
    main()
