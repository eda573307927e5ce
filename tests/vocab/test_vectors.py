import gzip
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from secfedner import InputError
from secfedner._progress import Progress
from secfedner.vocab.vectors import find_vectors, open_vectors

GLOVE = ". . . 1 0 0\nthe 0 2 0\nroute 66 0 0 3\ncafe\u0301 1 1 0\nThe 0 1 1\n7 -1 0 0\nthe 9 9 9\n"


class Watcher(Progress):
    reports = 0

    def advance(self, *_):
        self.reports += 1


def opened(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_vectors(path, Progress())


def test_words_are_found_as_spelt_then_in_lower_case(tmp_path):
    vectors = opened(tmp_path / "v.txt", GLOVE)
    table = vectors.take(vectors.rows([". . .", "route 66", "Café", "The", "THE", "7", "absent"]))
    expected = [[1, 0, 0], [0, 0, 3], [1, 1, 0], [0, 1, 1], [0, 2, 0], [-1, 0, 0], [0, 0, 0]]
    np.testing.assert_allclose(table / table[0, 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "content",
    [
        "7 3\n" + GLOVE.replace("\n", " \n"),
        "\ufeff" + GLOVE.replace("\n", "\r\n") + "\n",
        GLOVE.replace("the 0 2 0", "the\t0\t2.0\t0e0").rstrip(),
        GLOVE.replace("\n", "\r"),
        gzip.compress(GLOVE.encode(), mtime=0),
    ],
)
def test_every_form_of_a_table_has_one_digest(tmp_path, content):
    assert opened(tmp_path / "a", content).digest == opened(tmp_path / "b", GLOVE).digest


def test_a_zip_needs_its_member_named_only_if_it_has_several(tmp_path):
    path, digest = tmp_path / "v.zip", opened(tmp_path / "v.txt", GLOVE).digest
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("3d.txt", GLOVE)
    assert open_vectors(path, Progress()).digest == digest
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("2d.txt", "a 1 2\n")
    with pytest.raises(InputError, match=r"v\.zip/3d\.txt, .*v\.zip/2d\.txt"):
        open_vectors(path, Progress())
    assert open_vectors(path / "3d.txt", Progress()).digest == digest
    assert open_vectors(path / "2d.txt", Progress()).dimension == 2


def test_a_file_is_converted_once_and_again_when_it_changes(tmp_path):
    path = tmp_path / "v.txt"
    path.write_text("".join(f"w{i} {i} 1\n" for i in range(5000)))
    first, second = Watcher(), Watcher()
    digest = open_vectors(path, first).digest
    assert open_vectors(path, second).rows(["w4999"]).tolist() == [4999]
    assert first.reports > 2 and second.reports == 0
    assert opened(path, "w0 1 1\n").digest != digest


def test_a_damaged_cache_is_rebuilt(tmp_path):
    digest = opened(tmp_path / "v.txt", "only 4 5\n").digest
    next(Path(os.environ["SECFEDNER_CACHE"]).glob(f"*/{digest}/table.f32")).write_bytes(b"x")
    assert find_vectors(digest, None, tmp_path / "v.txt", Progress()).rows(["only"]).tolist() == [0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no vectors"),
        ("just\nwords\n", "line 1: expected a word and numbers"),
        ("a 1 2\nb 1\nc 1 2\n", "line 2: expected a word and 2 numbers"),
        ("a 1 2\nb 0.1234 1 2\nc 1 2\n", "line 2: expected a word and 2 numbers"),
        ("a 1 2\nb nan 2\n", "line 2: a value is not a finite"),
        ("a 1 2\nb 1e99 2\n", "line 2: a value is not a finite"),
        ("a 1 2\nb 0,5 2\n", "line 2: a value is not a finite"),
        ("3 2\na 1 2\n", "promises 3 words"),
        ("a 0 0\n", "every vector is zero"),
        (b"1 2\na " + np.ones(2, "<f4").tobytes(), "text form"),
        (gzip.compress(GLOVE.encode(), mtime=0)[:-12], "damaged"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        opened(tmp_path / "v.txt", content)
