import json
import shutil
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pytest
from runs import DEMO, SITES, small_plan

from secfedner import InputError, Tagger, compare, run
from secfedner._progress import Progress
from secfedner.cli.flags.training import add_compare_options
from secfedner.vocab import load_vectors
from secfedner.vocab.vectors import find_vectors

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WIDE = "Bill" + " 1 2" * 8 + "\nbill" + " 3 -1" * 8 + "\nwide" + " 0 2" * 8 + "\n"
NARROW = "the 10\nbill -20\nnarrow 30\n"
WORDS = ["Bill", "bill", "wide", "Narrow", "absent"]


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.setattr("secfedner.vocab.vectors.cache_folder", lambda: tmp_path / "cache")
    paths = [tmp_path / "wide.txt", tmp_path / "narrow.txt"]
    for path, content in zip(paths, (WIDE, NARROW), strict=True):
        path.write_text(content)
    return paths


def test_each_table_looks_a_word_up_by_itself_and_a_narrow_one_counts_more(tables):
    both, (wide, narrow) = load_vectors(tables), map(load_vectors, tables)
    parts = {wide.digest: wide.embed(WORDS), narrow.digest: 2 * narrow.embed(WORDS)}
    assert both.dimension == 17
    np.testing.assert_array_equal(both.embed(WORDS), np.hstack([parts[d] for d in sorted(parts)]))
    assert (both.rows(WORDS) >= 0).tolist() == [True, True, True, True, False]
    lengths = np.linalg.norm(both.whitened(both.rows(WORDS)), axis=1)
    np.testing.assert_allclose(lengths, [1, 1, 1, 1, 0], rtol=1e-5)


def test_order_and_repeats_change_nothing(tables):
    both, wide = load_vectors(tables), load_vectors(tables[0])
    other = load_vectors([tables[1], *tables])
    assert other.digest == both.digest != wide.digest
    np.testing.assert_array_equal(other.embed(WORDS), both.embed(WORDS))
    assert load_vectors([tables[0]]).digest == load_vectors([tables[0]] * 2).digest == wide.digest


def test_a_cache_that_has_lost_one_table_gives_none(tables, tmp_path):
    digest = load_vectors(tables).digest
    assert find_vectors(digest, None, None, Progress()).dimension == 17
    shutil.rmtree(tmp_path / "cache/vectors-1" / load_vectors(tables[0]).digest)
    with pytest.raises(InputError, match="are missing"):
        find_vectors(digest, None, None, Progress())
    assert find_vectors(digest, None, tuple(tables), Progress()).digest == digest


def test_bad_lists_are_refused(tables, tmp_path):
    with pytest.raises(InputError, match="is empty"):
        load_vectors([])
    with pytest.raises(InputError, match="must be a path"):
        load_vectors([tables[0], 3])
    many = [tmp_path / f"{number}.txt" for number in range(7)]
    for number, path in enumerate(many, start=1):
        path.write_text("".join(f"w{row} {number}.5\n" for row in range(600)))
    with pytest.raises(InputError, match="too many, or too large"):
        load_vectors(many)


def test_a_model_finds_its_tables_again(tables, tmp_path, command):
    plan = small_plan(rounds=1, stand_ins="off")
    result = run(plan, sites=SITES, vectors=tables, out=tmp_path / "run", workers=1)
    assert run(sites=SITES, out=result.folder, resume=True) == result
    shutil.rmtree(tmp_path / "cache/vectors-1")
    assert Tagger.load(result.folder).loaded.spec.vectors.dimension == 17

    shutil.rmtree(tmp_path / "cache/vectors-1")
    moved = tables[0].rename(tmp_path / "moved.txt")
    with pytest.raises(InputError, match=r"wide\.txt and .*narrow\.txt\. Give each file"):
        Tagger.load(result.folder)
    with pytest.raises(InputError, match="once for each table"):
        Tagger.load(result.folder, vectors=moved)
    flags = "--vectors", tables[1], "--vectors", moved
    assert command("tag", *flags, result.folder, stdin=b"Bill came.")[0] == 0


def test_a_comparison_sets_one_table_against_both(tables, tmp_path):
    given = {"sites": SITES, "dev": DEMO.test[:4], "out": tmp_path / "out", "workers": 1}
    plan = small_plan(rounds=1, stand_ins="off")
    done = compare(plan, vectors=[tables[0], tables], **given)
    assert len(done.rows) == 2 and "wide.txt+narrow.txt" in str(done.table)
    assert compare(resume=True, **given).rows == done.rows
    manifests = [json.loads(path.read_text()) for path in given["out"].glob("*/model/model.json")]
    assert sorted(each["layout"]["vector_dimension"] for each in manifests) == [16, 17]


def test_a_repeated_flag_goes_beside_each_choice_of_a_list():
    add_compare_options(parser := ArgumentParser())
    a, b, c = (str(Path(name).absolute()) for name in "abc")
    given = parser.parse_args(["--vectors", "a,b", "--vectors", "none,c"])
    assert given.vectors == [a, [a, c], b, [b, c]]
