"""Documents with stand-ins, for a user to look at, or to train another model on."""

from collections.abc import Iterator
from itertools import pairwise
from random import Random, SystemRandom

from secfedner._arguments import wrong_type
from secfedner.data.common_words import likely_locale
from secfedner.data.document import Document, Tokenised, labels_of, sentences_of
from secfedner.data.options import ReadWarnings
from secfedner.data.reading import Source, read_source
from secfedner.data.rewriting import rewritten
from secfedner.data.view import Edit
from secfedner.errors import InputError
from secfedner.plan.plan import Plan
from secfedner.plan.sections import DataConfig
from secfedner.vocab.stand_ins.blanking import blanked
from secfedner.vocab.stand_ins.blanks import BLANK
from secfedner.vocab.stand_ins.drawing import StandIns
from secfedner.vocab.stand_ins.rules import Rules


def with_stand_ins(data: Source, plan: Plan | None = None) -> list[Document]:
    """Annotated data as a site would train on it, with fresh stand-ins at every call.

    This is no redaction: most of what nobody annotated stays, and a stand-in may be the real name
    by chance. The documents keep their subjects and ids.

    Args:
        data: A path, a list of paths, a list of `Document`, or a pandas DataFrame.
        plan: Its `stand_ins`, its `locale` and its options for reading are used. With no
            `locale`, a text that is too short to show its language gets American stand-ins.
    """
    if not isinstance(plan, Plan | None):
        raise wrong_type("plan", plan, "a Plan")
    plan = plan or Plan()
    documents = read_source(data, plan, ReadWarnings())
    sentences = sentences_of(documents)
    labels = labels_of(sentences)
    if not labels:
        raise InputError("The data has no entity, so no name is known. Give annotated data.")
    locale = likely_locale(word for sentence in sentences for word in sentence.words) or "en_US"
    config = DataConfig.of(plan.completed({"labels": labels, "locale": locale}))
    if config.stand_ins is None:
        return list(documents)
    draws, random = StandIns(config.stand_ins.locale), SystemRandom()
    with_blanks = blanked(documents, Rules(config.stand_ins), config.sampled_unit)
    return [rewritten(each, list(_fillings(each, draws, random))) for each in with_blanks]


def _fillings(document: Tokenised, draws: StandIns, random: Random) -> Iterator[Edit]:
    drawn: dict[int, str] = {}
    edges = {edge for entity in document.entities for edge in (entity.start, entity.end)}
    for first, after in pairwise(sorted({0, *edges, len(document.text)})):
        for blank in BLANK.finditer(document.text, first, after):
            yield blank.start(), blank.end(), draws.word(blank[0], random, drawn)
