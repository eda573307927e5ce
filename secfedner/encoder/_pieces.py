"""Words to an encoder's pieces.

transformers' own loader would read whatever files and classes a folder's settings name, so this
takes the `tokenizers` library and the digested files alone.
"""

import json
import unicodedata
from collections.abc import Sequence

from tokenizers import BertWordPieceTokenizer, Tokenizer

from secfedner.encoder._source import PIECES, WORD_PIECES, EncoderFiles

# A word of more pieces, such as a long code, is read by its beginning.
_MOST_PIECES = 12


class Pieces:
    def __init__(self, files: EncoderFiles) -> None:
        self._tokeniser = tokeniser = _load(files)
        tokeniser.no_padding()
        tokeniser.no_truncation()
        # A user's "[SEP]" stays text.
        tokeniser.encode_special_tokens = True
        marked, bare = (tokeniser.encode("a", add_special_tokens=add).ids for add in (True, False))
        known = [tokeniser.token_to_id(name) for name in ("[UNK]", "<unk>")]
        unknown = next((piece for piece in known if piece is not None), None)
        fits = tokeniser.get_vocab_size() <= files.config["vocab_size"]
        if unknown is None or marked[1:-1] != bare or not fits:
            raise ValueError
        self._unknown, self.opening, self.closing = unknown, marked[0], marked[-1]

    def of(self, words: Sequence[str]) -> list[list[int]]:
        """At least one piece for each word, whatever the tokeniser makes of it."""
        # Some tokenisers know a word's start by the space before it.
        texts = (
            " " + unicodedata.normalize("NFC", w.encode(errors="replace").decode()) for w in words
        )
        found = (self._tokeniser.encode(text, add_special_tokens=False).ids for text in texts)
        return [pieces[:_MOST_PIECES] or [self._unknown] for pieces in found]


def _load(files: EncoderFiles) -> Tokenizer:
    if (files.folder / PIECES).exists():
        return Tokenizer.from_file(str(files.folder / PIECES))
    vocabulary, path = (files.folder / name for name in WORD_PIECES)
    settings = json.loads(path.read_bytes())
    older = BertWordPieceTokenizer(
        str(vocabulary),
        lowercase=settings.get("do_lower_case", True),
        strip_accents=settings.get("strip_accents"),
    )
    return Tokenizer.from_str(older.to_str())
