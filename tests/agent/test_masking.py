"""What the agent takes for a secret, and in which forms it finds one."""

import base64
import json
from urllib.parse import quote

import pytest

from oarlock.agent.masking import Masker
from oarlock.agent.protocol import COPY_PREFIX
from oarlock.model.agent import read_report
from oarlock.model.replica import Replica

TOKEN = "hf_Zq81LmVx0aPw55TtKc93Rr"
AWKWARD = "p@ss 'wörd'/\"9\\x"
PEM = "-----BEGIN KEY-----\nMIIEvQIBADANBg/kqhk\nc2VjcmV0/IGxpbmU\n-----END KEY-----\n"


@pytest.mark.parametrize("value", [TOKEN, AWKWARD, PEM, "hunter2"])
@pytest.mark.parametrize(
    "spell",
    [str, repr, json.dumps, lambda v: quote(v.strip(), safe=""), lambda v: repr(v.encode())],
)
def test_a_value_is_masked_however_it_is_spelt(value, spell):
    masked = Masker([value]).text(f"ValueError: bad {spell(value)} here")
    assert masked.startswith("ValueError: bad ") and "***" in masked
    assert len(masked) <= len("ValueError: bad b'***\\n' here")


@pytest.mark.parametrize(
    ("value", "text", "masked"),
    [
        (TOKEN, f"Basic {base64.b64encode(TOKEN.encode()).decode()}", "Basic ***=="),
        (TOKEN, f"a message that was cut at {TOKEN[:12]}", "a message that was cut at ***"),
        (TOKEN, f"{TOKEN[9:]} begins the tail", "*** begins the tail"),
        (PEM, "bad line c2VjcmV0/IGxpbmU in key", "bad line *** in key"),
        ("postgres://me:s3cr3t@db/x", "password s3cr3t refused", "password *** refused"),
        (json.dumps({"token": TOKEN}), f"token {TOKEN} expired", "token *** expired"),
        ("main", "in __main__, remains", "in __***__, remains"),
        ("1", "line 1", "line 1"),
        ("True", "flag=True", "flag=True"),
    ],
)
def test_parts_are_masked_and_common_words_are_not(value, text, masked):
    assert Masker([value]).text(text) == masked


def test_every_text_of_a_report_is_masked_but_the_protocols_own_words():
    report = {"phase": "failed", "log": "it failed", "raised": [{"errors": (TOKEN,), "rank": 1}]}
    masked = {"phase": "failed", "log": "it ***", "raised": [{"errors": ["***"], "rank": 1}]}
    assert Masker(["failed", TOKEN]).report(report) == masked


def test_a_report_can_be_read_although_a_secret_is_an_address_in_it():
    report = {"attempt": 0, "phase": "running", "apart": {"lasted": 1.0, "contacts": ["10.0.0.5"]}}
    line = json.dumps(Masker(["10.0.0.5"]).report(report)).encode()
    assert read_report(line, Replica("worker", 0), 0).apart.contacts == {"10.0.0.5"}


def test_secrets_come_from_named_variables_copies_files_and_telling_names(tmp_path):
    (tmp_path / "key").write_text("in-a-file\n")
    env = {"DB": "by-reference", f"{COPY_PREFIX}0_X": "from-env-from", "HF_TOKEN": "by-its-name"}
    env |= {"SSH_KEY": "/etc/ssh/key", "TOKENIZER": "bert-base-uncased"}
    text = " ".join([*env.values(), "in-a-file"])
    masker = Masker.of_container(env, {"variables": ["DB"], "paths": [str(tmp_path)]})
    assert masker.text(text) == "*** *** *** /etc/ssh/key bert-base-uncased ***"
    assert list(env) == ["DB", "HF_TOKEN", "SSH_KEY", "TOKENIZER"]
