import gzip
import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from lehr.cli import main
from tests.ciphers.passages import ENGLISH, LETTERS, OTHERS, letters_of, shuffled, substituted, with_homophones
from tests.ciphers.test_models import made_up_prose

KEY = "".join(shuffled(LETTERS, 0))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("secret.txt").write_text(substituted(ENGLISH) + "\n")


def lehr(*arguments, status=0, input=None):
    result = CliRunner().invoke(main, arguments, input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_the_plaintext_comes_first_and_then_the_key():
    text, summary = lehr("crack", "secret.txt", "--seed", "0").stdout.split("\n\n")
    assert text == ENGLISH
    assert f"{KEY[4]}=e" in summary
    assert summary.startswith("verdict  solved")


def test_json_holds_a_key_that_decipher_and_encipher_take():
    Path("key.json").write_text(lehr("crack", "secret.txt", "--json", "--out", "plain.txt").stdout)
    saved = json.loads(Path("key.json").read_text())
    assert saved["plaintext"] == Path("plain.txt").read_text() == ENGLISH + "\n"
    assert lehr("decipher", "secret.txt", "--key-file", "key.json").stdout == ENGLISH + "\n"
    assert lehr("encipher", "-", "--key", KEY, input=ENGLISH).stdout == Path("secret.txt").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_people_save_them(encoding):
    text = OTHERS["French"].replace(". ", ".\n") + "\n"
    Path("secret.gz").write_bytes(gzip.compress(substituted(text).replace("\n", "\r\n").encode(encoding)))
    assert lehr("crack", "secret.gz", "--language", "fr", "--seed", "0", "--out", "-").stdout == text


def test_hints_reach_the_search():
    cipher = substituted("jacques vowed")
    output = lehr("crack", "-", "--crib", "jacques", "--known", f"{cipher[8]}=v", "--seed", "0", input=cipher).stdout
    assert output.startswith("jacques v")


def test_too_short_a_text_prints_and_saves_no_answer():
    output = lehr("crack", "-", "--out", "plain.txt", "--seconds", "0.05", input="qwkd", status=3).stdout
    assert output.startswith("verdict  too short")
    assert not Path("plain.txt").exists()


def test_a_model_is_trained_and_used():
    Path("book.txt").write_text(made_up_prose(1, 20_000), encoding="utf-8")
    lehr("language", "book.txt", "--out", "own.npz")
    text = made_up_prose(2, 60)
    assert lehr("crack", "-", "--language", "own.npz", "--seed", "0", input=text).stdout.startswith(text)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["crack", "missing.txt"], "cannot be read"),
        (["crack", "-"], "the file is empty"),
        (["crack", "secret.txt", "--out", "secret.txt"], "it is the input file"),
        (["crack", "secret.txt", "--known", "xe"], "SYMBOL=LETTER"),
        (["crack", "secret.txt", "--language", "secret.txt"], "not a whole, valid language model"),
        (["decipher", "secret.txt"], "either --key or --key-file"),
        (["decipher", "secret.txt", "--key-file", "secret.txt"], "JSON is damaged"),
        (["language", "secret.txt", "--out", "own.npz"], "fewer than 1,000 letters"),
    ],
)
def test_bad_input_is_named(arguments, message):
    assert message in lehr(*arguments, status=2).stderr


@pytest.mark.parametrize("name", ["plain.xls", "plain.xlsx", "plain.docx"])
@pytest.mark.parametrize("command", [["crack"], ["decipher", "--key", KEY]], ids=lambda command: command[0])
def test_text_is_not_saved_under_the_name_of_another_format(command, name):
    assert "only plain text" in lehr(*command, "secret.txt", "--out", name, status=2).stderr
    assert not Path(name).exists()


def test_the_command_says_that_time_ran_out():
    Path("hard.txt").write_text(" ".join(with_homophones(letters_of(ENGLISH)[:200], range(10, 75))))
    assert "time ran out" in lehr("crack", "hard.txt", "--seconds", "1e-9", "--seed", "0", status=3).stdout
