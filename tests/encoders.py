"""Tiny encoders with random weights, so that no test downloads a model."""

import string

import torch
import transformers
from tokenizers import pre_tokenizers

_SIZES = {"max_position_embeddings": 44, "num_attention_heads": 2, "intermediate_size": 64}
_SIZES |= {"hidden_size": 32, "num_hidden_layers": 4, "initializer_range": 0.2}


def write_encoder(folder, kind="bert", seed=0, **sizes):
    if kind == "roberta":
        marks = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
        pieces = [*marks, *sorted(pre_tokenizers.ByteLevel.alphabet())]
        tokeniser = transformers.RobertaTokenizer({p: n for n, p in enumerate(pieces)}, [])
    else:
        letters = string.ascii_letters + string.digits
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *string.punctuation]
        pieces += [f"##{letter}" for letter in letters]
        vocabulary = {piece: number for number, piece in enumerate(pieces)}
        tokeniser = transformers.BertTokenizer(vocabulary, do_lower_case=False)
    settings = _SIZES | sizes | {"vocab_size": len(pieces)}
    if kind == "distilbert":
        settings["hidden_dim"] = settings.pop("intermediate_size")
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **settings)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokeniser.save_pretrained(folder)
    return folder
