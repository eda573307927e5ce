"""A mail is searched as a mail program shows it, and its addresses say whom to look for."""

import email.policy
import io
from pathlib import Path

import pytest

from secfedner import InputError
from secfedner.data.text import Note
from secfedner.redact.containers.mail import walk_mail
from secfedner.redact.containers.mailboxes import names_in_addresses
from secfedner.redact.containers.walk import Options, Remarks
from secfedner.redact.key import Key
from secfedner.redact.profile import Profile


def walked(headers, body, out=None):
    note = Note(Path("m.eml"), None, io.BytesIO(headers.encode() + b"\r\n\r\n" + body))
    return walk_mail(note, Options(Profile(), Key(b"k" * 32)), Remarks(), out)


@pytest.mark.parametrize(
    ("parameters", "body", "text"),
    [
        ("format=flowed", b"Eva \r\nLind\r\nWard 4\r\n", "Eva Lind\nWard 4\n"),
        ("Format=Flowed; DelSp=Yes", b"Eva Li \r\nnd  \r\nwalks\r\n", "Eva Lind walks\n"),
        ("format=flowed; delsp=yes", b">> Li \r\n>> nd \r\n> Yes\r\n", ">> Lind\n> Yes\n"),
        ("format=flowed", b"Hb \r\n >7\r\n-- \r\nEva\r\n", "Hb >7\n-- \nEva\n"),
        ("format=fixed", b"Eva \nLind", "Eva \nLind"),
        ("charset=iso-8859-1", b"\x93\x8aimon\x94", "“Šimon”"),
        ("charset=gb2312", "朱镕基".encode("gbk"), "朱镕基"),
        ("charset=utf-7", b"+AMU-sa", "Åsa"),
    ],
)
def test_a_body_is_read_as_its_type_says(parameters, body, text):
    assert next(walked(f"Content-Type: text/plain; {parameters}", body)).texts[1] == text


@pytest.mark.parametrize("charset", ["hex", "x-unheard-of"])
def test_a_body_in_no_known_charset_is_refused(charset):
    with pytest.raises(InputError, match="unknown encoding"):
        next(walked(f"Content-Type: text/plain; charset={charset}", b"Eva"))


def test_a_page_in_a_mail_may_declare_its_own_charset():
    body = '<meta charset="koi8-r"><p>Иван</p>'.encode("koi8-r")
    assert next(walked("Content-Type: text/html", body)).texts[1] == "Иван"


@pytest.mark.parametrize(
    ("mailbox", "names"),
    [
        ("eva.lindqvist", ["Eva Lindqvist"]),
        ("eva_lindqvist2+ward", ["Eva Lindqvist"]),
        ("e.smith", ["Smith"]),
        ("dr.okafor", ["Okafor"]),
        ("tbrandvold", ["Tove Brandvold"]),
        ("john.ward", ["John Ward"]),
        ("a.brown", []),
        *((role, []) for role in ("ward", "ward7", "info", "no-reply", "maternity.ward", "a")),
        *((role, []) for role in ("cardiology.team", "diabetes", "podiatry", "wound")),
    ],
)
def test_an_address_names_a_person_and_never_an_office(mailbox, names):
    text = f"Diabetes review: a brown wound. Tove Brandvold, {mailbox}@example.org"
    assert names_in_addresses([mailbox], text, None) == names


def test_a_sender_who_is_known_only_from_the_address_is_removed(command, model):
    Path("m.eml").write_text("From: rash.today@x.org\nTo: ward@x.org\n\nThe ward. Rash Today")
    assert command("redact", model, "m.eml", "--out", "clean")[0] == 0
    new = email.message_from_bytes(Path("clean").read_bytes(), policy=email.policy.default)
    assert new.get_content().endswith(". [NAME]\n") and new.get_content().count("[NAME]") == 1


@pytest.mark.parametrize(
    "kind", ["message/rfc822\r\n", "multipart/mixed; boundary={0}\r\n\r\n--{0}"]
)
def test_deep_nesting_is_refused_with_the_limit(kind):
    headers = "\r\n".join(f"Content-Type: {kind}".format(f"b{depth}x") for depth in range(1200))
    with pytest.raises(InputError, match="nested over 100 deep"):
        next(walked(headers, b"x"))
