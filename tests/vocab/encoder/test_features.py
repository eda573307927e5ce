import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
import torch
import transformers
from encoders import write_encoder
from hypothesis import given
from hypothesis import strategies as st
from runs import SITES, resolved
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from secfedner import InputError, Plan, RunError
from secfedner._progress import Progress
from secfedner.data.document import sentences_of
from secfedner.plan.sections import EncoderConfig
from secfedner.train.assets import encoder_pins
from secfedner.vocab.encoder.encoder import Encoder
from secfedner.vocab.encoder.files import find_encoder, open_encoder
from secfedner.vocab.encoder.transformer import (
    DeviceInt8Linear,
    EncoderPass,
    Int8Linear,
    Subwords,
    Transformer,
    normalised,
    windows,
)

SENTENCES = [sentence.words for sentence in sentences_of(SITES[0])]
SHORT = ["Ada", "left", "Kelbury"]


def opened(folder, precision="int8", context="document", **options):
    files = open_encoder(str(folder), Progress())
    return Encoder(
        EncoderConfig(files.digest, files.dimension, (2, 3), precision, context), files, **options
    )


def features(reader, sentences, follows=None):
    table, rows = reader.context(sentences, follows)
    return table[rows]


@pytest.mark.parametrize("kind", ["bert", "distilbert", "electra", "roberta"])
def test_a_feature_is_the_mean_of_its_layers_in_the_whole_model(tmp_path, kind):
    folder = write_encoder(tmp_path, kind)
    tokeniser = transformers.AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    subwords = tokeniser(SHORT, is_split_into_words=True, return_tensors="pt")
    with torch.no_grad():
        model = transformers.AutoModel.from_pretrained(folder)
        states = model(input_ids=subwords["input_ids"], output_hidden_states=True).hidden_states
    firsts = [subwords.word_ids().index(word) for word in range(len(SHORT))]
    expected = normalised(((states[2] + states[3]) / 2)[0, firsts].numpy())
    exact, rough = (features(opened(folder, p), [SHORT]) for p in ("float32", "int8"))
    assert np.abs(exact - expected).max() < 0.003 < np.abs(rough - expected).max() < 0.15


def test_a_feature_has_the_same_bits_whatever_is_read_beside_it(tmp_path):
    # At these odd sizes, a batch can round differently although the machine's trial passes.
    folder = write_encoder(tmp_path, hidden_size=42, intermediate_size=70)
    files = open_encoder(str(folder), Progress())
    pins = encoder_pins(Plan.draft(), files)
    plan = resolved(Plan(epsilon=3.0, dp_units=99, noise_multiplier=1.0, **pins))
    texts = [[letter * length] for letter in "abcdefgh" for length in range(1, 11)] + SENTENCES
    features(Encoder.of(resolved(Plan(**pins)), files, tmp_path / "cache"), texts)
    private = Encoder.of(plan, files, tmp_path / "cache")
    private.threads = 2
    alone = Encoder(private.config, files)
    expected = np.concatenate([features(alone, [text]) for text in texts])
    assert np.array_equal(features(private, texts), expected) and not private._pass.may_batch


def test_a_machine_whose_batches_differ_takes_windows_singly(encoder, monkeypatch):
    files, states = open_encoder(str(encoder), Progress()), Transformer.states
    assert EncoderPass(files, (2, 3), "int8").may_batch
    monkeypatch.setattr(Transformer, "states", lambda self, x: states(self, x) + (len(x) > 1))
    assert not EncoderPass(files, (2, 3), "int8").may_batch


def test_context_comes_only_from_sentences_that_follow(encoder):
    def first(reader, follows):
        return features(reader, [SHORT, SENTENCES[0]], follows)[:3]

    alone, whole = first(opened(encoder), None), first(opened(encoder), [False, True])
    assert not np.array_equal(alone, whole)
    assert np.array_equal(alone, first(opened(encoder, context="sentence"), [False, True]))


def test_every_word_gets_a_feature_and_none_is_taken_for_a_mark(encoder):
    odd = ["\u200b", "\x00", "a\ud800", "[SEP]", "字", "x" * 5000, "e\u0301"]
    found = features(opened(encoder), [odd, SHORT * 200])
    assert found.shape == (607, 32) and np.isfinite(found).all() and found.any(axis=1).all()
    assert len(Subwords(open_encoder(str(encoder), Progress())).of(["[SEP]"])[0]) == 5


@given(st.lists(st.integers(1, 12), min_size=1, max_size=200), st.integers(10, 80))
def test_windows_fit_and_give_each_word_its_first_piece_once(sizes, width):
    words = [[100 * number + piece for piece in range(size)] for number, size in enumerate(sizes)]
    found = np.full(len(words), -1)
    for window in windows(words, width):
        assert len(window.subwords) <= width and (found[window.words] == -1).all()
        found[window.words] = window.subwords[window.places]
    assert found.tolist() == [word[0] for word in words]


def test_the_cache_is_private_resumes_and_survives_damage(encoder, tmp_path, monkeypatch):
    monkeypatch.setenv("SECFEDNER_FEATURES", str(tmp_path / "features"))
    monkeypatch.setattr("secfedner.vocab.encoder.encoder._WORDS_BETWEEN_SAVES", 60)
    expected, read, counts = features(opened(encoder), SENTENCES), EncoderPass.read, []
    assert not (tmp_path / "features").exists()

    def counting(self, passages, *rest):
        counts.append(len(passages))
        if len(counts) == 3:
            raise KeyboardInterrupt
        return read(self, passages, *rest)

    cache = tmp_path / "features"
    monkeypatch.setattr(EncoderPass, "read", counting)
    with pytest.raises(KeyboardInterrupt):
        features(opened(encoder, cache=cache), SENTENCES)
    for path in tmp_path.glob("features/*/*.*"):
        path.write_bytes(path.read_bytes() + b"cut")
    assert np.array_equal(features(opened(encoder, cache=cache), SENTENCES), expected)
    assert sum(counts) - counts[2] == len(set(SENTENCES))
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))

    (rows,) = tmp_path.glob("features/*/rows.f16")
    rows.write_bytes(b"\xff" * 8 + rows.read_bytes()[8:-100])
    assert np.array_equal(features(opened(encoder, cache=cache), SENTENCES), expected)
    assert np.array_equal(
        features(Encoder(opened(encoder).config, cache=cache), SENTENCES), expected
    )


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def drop_a_layer(folder):
    path = folder / "model.safetensors"
    weights = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file({k: v for k, v in weights.items() if ".layer.1." not in k}, path)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "can run code"),
        (lambda f: edit_config(f, auto_map={"AutoModel": "own.Model"}), "needs code"),
        (lambda f: edit_config(f, model_type="gpt2"), "needs code"),
        (lambda f: edit_config(f, hidden_size=64), "not of one model"),
        (lambda f: (f / "config.json").write_text("[1]"), "no model's configuration"),
        (lambda f: (f / "model.safetensors").write_bytes(b"version https://git-lfs"), "damaged"),
        (lambda f: (f / "tokenizer.json").unlink(), "incomplete"),
        (drop_a_layer, "incomplete"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_an_unsafe_or_broken_encoder_is_refused(encoder, tmp_path, spoil, cause):
    spoil(folder := shutil.copytree(encoder, tmp_path / "copy"))
    with pytest.raises(InputError, match=cause):
        features(opened(folder), [SHORT])


def test_a_configuration_cannot_name_a_kernel_or_other_weights(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "copy")
    edit_config(folder, _attn_implementation_internal="some/kernel", transformers_weights="x.bin")
    assert np.array_equal(*(features(opened(f), [SHORT]) for f in (folder, encoder)))
    assert opened(folder).config.digest != opened(encoder).config.digest


def test_no_file_outside_the_digest_is_read(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "copy")
    settings = {
        "tokenizer_class": "AutoFeatureExtractor",
        "fast_tokenizer_files": ["tokenizer.4.json"],
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    for name in ("tokenizer.4.json", "preprocessor_config.json", "vocab.txt"):
        (folder / name).write_text("not even JSON")
    assert np.array_equal(*(features(opened(f), [SHORT]) for f in (folder, encoder)))
    assert opened(folder).config.digest == opened(encoder).config.digest


def test_an_older_bert_with_a_list_of_pieces_reads_alike(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "copy")
    subwords = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    (folder / "vocab.txt").write_text("\n".join(sorted(subwords, key=subwords.get)))
    (folder / "tokenizer.json").unlink()
    assert np.array_equal(*(features(opened(f), SENTENCES) for f in (folder, encoder)))


def test_only_a_name_that_is_given_now_is_downloaded(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", pytest.fail)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Download it by adding"):
        find_encoder("0" * 64, None, "someone/some-model", Progress())
    (tmp_path / "models").mkdir()
    with pytest.raises(InputError, match="no such folder"):
        open_encoder("models/mistyped", Progress())


@pytest.fixture(scope="module")
def sentencepiece(tmp_path_factory):
    """As XLM-R's: a bare ▁ stands before a Chinese word, and <s> is in the ordinary vocabulary."""
    folder = write_encoder(tmp_path_factory.mktemp("xlmr"), "roberta")
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "▁", "▁a", "東", "京", "<", "/", "s", ">", "é"]
    tokeniser = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=3))
    tokeniser.add_special_tokens(pieces[:4])
    tokeniser.pre_tokenizer = pre_tokenizers.Metaspace()
    tokeniser.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    tokeniser.save(str(folder / "tokenizer.json"))
    return open_encoder(str(folder), Progress()), pieces


def test_a_words_feature_is_not_taken_at_a_bare_space_or_a_special_token(sentencepiece):
    files, pieces = sentencepiece

    def taken_at(version):
        cutter = Subwords(files, version)
        words = cutter.of(["東", "京", "é", "a", "<s>", "</s>"])
        (window,) = windows(words, 40, cutter.lead)
        return [pieces[n] for n in window.subwords[window.places]], set(window.subwords)

    (new, new_ids), (old, old_ids) = taken_at(2), taken_at(1)
    assert new == ["東", "京", "é", "▁a", "<", "<"] and not new_ids & {0, 2}
    assert old == ["▁", "▁", "▁", "▁a", "▁", "▁"] and old_ids >= {0, 2}


def test_a_hub_revision_is_recorded_and_a_plan_can_name_it(command, encoder, tmp_path, monkeypatch):
    old, new, cached = "a" * 40, "b" * 40, tmp_path / "hub/models--someone--tiny"
    shutil.copytree(encoder, cached / "snapshots" / old)
    write_encoder(cached / "snapshots" / new, seed=1)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(new)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", pytest.fail)
    assert open_encoder("someone/tiny", Progress()).revision == new

    (tmp_path / "plan.toml").write_text(f'encoder_revision = "{old}"\nrounds = 1\nclients = 1\n')
    (tmp_path / "notes").write_text("Ada B-PER\nleft O\n")
    flags = "--plan", "plan.toml", "--encoder", "someone/tiny", "--train", "notes", "--out", "run"
    assert command("run", *flags, "--locale", "en_US")[0] == 0
    stored = json.loads((tmp_path / "run/model/model.json").read_text())["encoder"]
    assert (stored["revision"], stored["digest"]) == (old, opened(encoder).config.digest)
    for limit in ("_WORTH_SHOWING", "_SECONDS_OCCASIONAL"):
        monkeypatch.setattr(f"secfedner.report.terminal.{limit}", 0)
    (tmp_path / "new").write_text("Eva B-PER\ncame O\n")
    for name in ("tag", "evaluate"):
        status, _, err = command(name, "run", "new")
        assert status == 0 and "Encoding" in err


def test_a_torch_without_integer_products_gives_the_same_features(encoder, monkeypatch):
    usual = features(opened(encoder), SENTENCES).astype(float)
    monkeypatch.setattr(torch.ops, "onednn", None)
    assert np.std(features(opened(encoder), SENTENCES) - usual) < 0.01 * np.std(usual)


def test_a_gpus_integer_layer_gives_what_the_cpus_does():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(48, 20), torch.randn(3, 7, 48)
    torch.testing.assert_close(DeviceInt8Linear(linear)(inputs), Int8Linear(linear)(inputs))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(("precision", "most"), [("float32", 0.002), ("int8", 0.05)])
def test_a_gpu_gives_the_cpus_features(encoder, precision, most):
    reader = opened(encoder, precision)
    on_the_cpu = features(reader, SENTENCES).astype(float)
    reader.move_to("cuda")
    assert np.std(features(reader, SENTENCES) - on_the_cpu) < most * np.std(on_the_cpu)
    assert next(reader._pass._transformer._model.parameters()).is_cuda


def test_an_encoder_stays_on_the_cpu_under_dp_and_a_device_that_fails_is_named(encoder):
    private = opened(encoder, is_private=True)
    private.check("meta")
    assert np.isfinite(features(private, SENTENCES[:2])).all()
    with pytest.raises(InputError, match="does not run on meta"):
        opened(encoder).check("meta")


def test_an_encoder_that_does_not_fit_on_its_gpu_says_so(encoder, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("secfedner.vocab.encoder.transformer.quantise", fail)
    with pytest.raises(RunError, match="GPU meta ran out of memory"):
        opened(encoder).check("meta")
