"""A program that was written against the released names and flags keeps working.

fixtures/pins/interface.json is from the released commit, and is never made again.
"""

import pytest
from outside import flags, pins, public_signatures

import secfedner.presidio
import secfedner.spark

RELEASED = pins("interface")
# Each of these is a promise too, so the public surface grows only on purpose.
ADDED = {
    *("secfedner.Plan.given", "secfedner.plan.Plan.given", "secfedner.Tagger.pipe"),
    *("secfedner.Plan.min_documents", "secfedner.Audit.not_protected", "secfedner.Plan.variation"),
    *(f"secfedner.Plan.{name}" for name in ("model", "warm_start", "locale", "warm_labels")),
    *(f"secfedner.Plan.{name}" for name in ("gate", "continues", "ring_bits")),
    *(f"secfedner.Plan.{name}" for name in ("layer", "annotator", "fine_tune")),
    *(f"secfedner.Plan.{name}" for name in ("teacher", "memory", "precision", "words")),
    *(f"secfedner.Plan.{name}" for name in ("stand_ins", "stand_in_kinds", "common_words_digest")),
    *("secfedner.Plan.min_subjects", "secfedner.Plan.word_classes_digest"),
    *("secfedner.Plan.encoder_revision", "secfedner.Plan.encoder_version"),
    *("secfedner.Result.start", "secfedner.Result.gains", "secfedner.Result.masking"),
    *("secfedner.Plan.examples_digest", "secfedner.Audit.forecast", "secfedner.Audit.verdict"),
    *("secfedner.Audit.bound", "secfedner.Document.id"),
    *(f"secfedner.presidio.SecfednerRecognizer{name}" for name in ("", ".analyze", ".load")),
    "secfedner.spark.redact",
    *(f"secfedner.Redactor{name}" for name in ("", ".redact", ".pipe", ".column")),
    *(
        f"secfedner.secagg.{name}"
        for names in (
            "announced_in is_skip sender_of Coordinator.spare Identity.sign",
            "Replay Replay.announcement Replay.confirmed Replay.shared_key Replay.sum",
            "Coordinator.refusals Site.forget Step.fault Terms.fewest_present Terms.version",
            "Site.abort Site.rekeyed Site.replay Terms.colluders Terms.digest Terms.masked",
            "Terms.names Terms.public_keys Terms.quorum Terms.recovers Terms.size Terms.threshold",
        )
        for name in names.split()
    ),
}
# These are new with all their members.
ADDED_WHOLE = {
    *("check_data", "compare", "convert_data", "distil", "evaluate", "get_data", "loosen_ledger"),
    "make_starter",
    *("redact_files", "show_ledger", "Comparison", "Conversion", "DataCheck", "Download"),
    *("Evaluation", "LedgerSummary", "Profile", "RedactedFiles", "RedactedText", "Replacement"),
    "Verdict",
    *("sample_data", "split_data", "measure_agreement", "learning_curve"),
    *("Sample", "Split", "Agreement", "LearningCurve"),
}
# The package's own modules use these members of a plan. No doc shows them, so they are no promise.
UNDOCUMENTED = {
    *("as_from_file", "completed", "counts_documents", "draft", "epsilon_for_all", "giver"),
    *("is_masked", "keeps_start", "least_documents", "noise_sources", "only_in_file"),
    *("sampled_unit", "site", "starts_warm", "takes_census", "target", "trains_a_table"),
    *("uses_vectors", "has_stand_ins", "label_kinds", "replaces_common"),
}
# The changelog has the upgrade step for each.
REMOVED_FLAGS = {"tag": {"--redact"}}


@pytest.fixture(scope="module")
def signatures():
    return public_signatures(secfedner.presidio, secfedner.spark)


def test_the_public_names_are_the_released_ones_and_those_added_on_purpose(signatures):
    whole = {name for name in signatures if name.split(".")[1] in ADDED_WHOLE}
    own = {f"secfedner{home}.Plan.{name}" for name in UNDOCUMENTED for home in ("", ".plan")}
    assert set(signatures) == set(RELEASED["signatures"]) | ADDED | whole | own
    assert set(secfedner.__all__) >= ADDED_WHOLE


def test_every_released_call_still_fits_its_signature(signatures):
    for name, before in RELEASED["signatures"].items():
        now = signatures[name]
        if not isinstance(before, list):
            assert now == before, name
            continue
        by_name = {parameter[0]: parameter for parameter in now}
        for place, (parameter, kind, default) in enumerate(before):
            assert by_name[parameter][1] == kind, name
            assert default in (None, by_name.pop(parameter)[2]), name
            assert kind == "KEYWORD_ONLY" or now[place][0] == parameter, name
        # Only `audit` makes an Audit, and only `Tagger.load` a Tagger.
        added = [each for each in by_name.values() if each[1] != "VAR_KEYWORD"]
        required = [parameter for parameter, _, default in added if default is None]
        assert not required or name in ("secfedner.Audit", "secfedner.Tagger"), name


def test_every_released_command_still_takes_its_flags():
    now = flags()
    assert len(RELEASED["flags"]) == 12
    for command, released in RELEASED["flags"].items():
        # In `audit`, this switch may also take a value.
        kept = {"--secure-agg"} if "--secure-agg [on,off]" in now[command] else set()
        # It takes the words too.
        if "--digest WORDS" in now[command]:
            kept.add("--digest HEX")
        removed = REMOVED_FLAGS.get(command, set())
        assert set(released) - removed <= set(now[command]) | kept, command
