"""Redaction by the rules alone, where a model could hide a fault."""

from secfedner.data.options import ReadWarnings
from secfedner.redact.key import Key
from secfedner.redact.nets.patterns import Patterns
from secfedner.redact.operators import Operators
from secfedner.redact.profile import Profile
from secfedner.redact.recognisers import Recognisers
from secfedner.redact.spans import Detection, Record, Scan


def by_rules(text, profile=None, known=(), found=(), subject="p1"):
    """`found` stands for a model's spans: a text at its first place, a label and a confidence."""
    profile = profile or Profile()
    spans = [
        Detection(text.index(value), text.index(value) + len(value), label, "model", confidence)
        for value, label, confidence in found
    ]
    record = Record([text], "the text", subject, list(known))
    scans = [Scan(spans + Patterns(profile).find(text, "the text"))]
    recognisers, operators = (
        Recognisers(profile),
        Operators(profile, Key(b"k" * 32), ReadWarnings()),
    )
    recognisers.learn(record, scans)
    scans = [Scan(own) for own in recognisers.spans(record, scans)]
    with operators.knowing([record], [scans]):
        operators.finish(record, scans)
    return record.redacted()[0]


def shifting(locale="en_GB", days=-400):
    return Profile(
        locale=locale, operators={"DATE": "shift", "AGE": "age"}, shift_days=[days, days]
    )
