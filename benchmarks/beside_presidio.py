"""Redaction beside Presidio's, on the same annotated notes and on one core.

It needs presidio-analyzer, presidio-anonymizer and the spaCy model. Presidio keeps its default
recognisers and settings, and has not been trained on the corpus.
"""

import argparse
import gc
import os
from pathlib import Path

import tldextract
from common import median_seconds, report
from presidio_analyzer import AnalyzerEngine, BatchAnalyzerEngine
from presidio_analyzer.nlp_engine import NlpEngineProvider
from presidio_anonymizer import AnonymizerEngine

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

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    notes, taggers = read(arguments.notes), []
    texts, analyser = [note.text for note in notes], analyser_for(arguments.language)
    anonymiser, found = AnonymizerEngine(), []

    def presidio() -> list:
        found[:] = analyser.analyze_iterator(texts, arguments.language, batch_size=32)
        return [anonymiser.anonymize(*each) for each in zip(texts, found, strict=True)]

    def load_afresh() -> None:
        """A tagger remembers words' hashes, which would make a second pass too quick."""
        taggers[:] = [Tagger.load(arguments.model)]
        # Neither side should pay for the garbage collector's walks over the other's model.
        gc.freeze()

    sides = {"secfedner": lambda: list(Redactor(*taggers).pipe(texts)), "presidio": presidio}
    seconds = median_seconds(sides, arguments.repeats, load_afresh)
    pipeline = Pipeline.load(arguments.model, None, None, Progress())
    outcomes = {
        "secfedner": outcomes_of(notes, pipeline, Profile(), None, ReadWarnings()),
        "presidio": [
            Outcome.of(note, [(span.start, span.end, "") for span in spans])
            for note, spans in zip(notes, found, strict=True)
        ],
    }
    figures, words = {}, sum(len(text.split()) for text in texts)
    for side, own in outcomes.items():
        every = summary(own, subjects_of(notes), None)
        figures[side] = {name: round(every[name], 4) for name in FIGURES}
        figures[side]["words_a_second"] = round(words / seconds[side])
    report(figures | {"speedup": seconds["presidio"] / seconds["secfedner"]}, arguments.json)


if __name__ == "__main__":
    main()
