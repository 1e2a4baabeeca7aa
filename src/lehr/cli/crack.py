"""`lehr crack`, and the commands that go with it."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

import lehr
from lehr.base.errors import InputError
from lehr.cli import options
from lehr.cli.inputs import writable_paths
from lehr.cli.report import INFEASIBLE, INTERRUPTED, printable, summarise, write_output

_VERDICTS = {
    "solved": "solved",
    "doubtful": "doubtful: this reading may be wrong",
    "out of time": "time ran out before a reading was found. More --seconds, --crib or --known may find one",
    "too short": "too short to crack: many readings fit. More text, --crib or --known would help",
    "no substitution": "not a substitution cipher, as far as can be told; check any hints, or give --language",
}
_LONGEST_SHOWN = 100

_out = click.option("--out", metavar="FILE", help="Save the text, in UTF-8, in place of printing it.")
_key = click.option("--key", metavar="LETTERS", help="The 26 symbols for a to z, or 28 with the space and full stop.")
_key_file = click.option(
    "--key-file", metavar="FILE", help="What crack --json printed, or JSON of symbols and letters."
)


@click.command(short_help="Break a substitution cipher.")
@click.argument("file")
@click.option(
    "--language", metavar="NAME", help="en, de, fr, es, or a model's file. By default English is tried first."
)
@click.option("--known", multiple=True, metavar="SYMBOL=LETTER", help="Part of the key. May be repeated.")
@click.option("--crib", multiple=True, metavar="TEXT", help="Words that the plaintext holds. May be repeated.")
@click.option("--method", default="auto", show_default=True, metavar="NAME", help="anneal, or descent to climb hills.")
@click.option("--seconds", type=float, metavar="S", help="How long to go on if restarts do not agree.")
@options.seed_and_threads
@_out
@options.as_json
@click.pass_context
def crack(
    ctx: click.Context, /, file: str, out: str | None, as_json: bool, known: tuple[str, ...], **settings: Any
) -> None:
    """Print the plaintext and the key of the ciphertext in FILE, or - for standard input.

    The symbols may be letters, numbers or anything else, with or without spaces, and several may share a letter. The
    exit status is 3 if time ran out, or the text is too short or no substitution cipher.
    """
    from lehr.formats.texts import read_text

    _check_text_output(file, out, as_json)
    result = lehr.crack(read_text(file), known=_known(known), **settings)
    try:
        if result.readable and out is not None:
            _write(result.plaintext, out)
    finally:
        if as_json:
            click.echo(json.dumps({"file": file} | vars(result)))
        else:
            if result.readable and out is None:
                _write(result.plaintext.rstrip("\n") + "\n\n", None)
            summarise(_summary(result), err=out == "-")
    ctx.exit(INTERRUPTED if result.stop == "interrupted" else 0 if result.readable else INFEASIBLE)


@click.command(short_help="Encipher a text with a key.")
@click.argument("file")
@_key
@_key_file
@click.option("--seed", type=int, metavar="N", help="Seed for choosing among a letter's symbols.")
@_out
def encipher(file: str, key: str | None, key_file: str | None, seed: int | None, out: str | None) -> None:
    """Encipher the text in FILE, or - for standard input."""
    _convert(lambda text, key: lehr.encipher(text, key, seed=seed), file, key, key_file, out)


@click.command(short_help="Decipher a text with a key.")
@click.argument("file")
@_key
@_key_file
@_out
def decipher(file: str, key: str | None, key_file: str | None, out: str | None) -> None:
    """Decipher the text in FILE, or - for standard input."""
    _convert(lehr.decipher, file, key, key_file, out)


@click.command(short_help="Train a language model for crack.")
@click.argument("files", nargs=-1, required=True)
@click.option("--alphabet", metavar="LETTERS", help="By default, all but the rarest letters of the text.")
@click.option("--out", required=True, metavar="FILE", help="Where to save the model, for crack --language FILE.")
def language(files: tuple[str, ...], alphabet: str | None, out: str) -> None:
    """Learn a language from the prose in FILES. A book or more gives good results."""
    from lehr.formats.texts import read_text

    if out == "-":
        raise InputError("a model is not text, so --out must name a file")
    for file in files:
        writable_paths(file, out, None, False)
    model = lehr.Language.train("\n".join(map(read_text, files)), alphabet=alphabet, name=Path(out).stem)
    model.save(out)
    summarise({"alphabet": model.alphabet.letters, "model": f"saved in {out}"})


def _convert(
    convert: Callable[[str, Any], str], file: str, key: str | None, key_file: str | None, out: str | None
) -> None:
    from lehr.formats.texts import read_key, read_text

    if (key is None) == (key_file is None):
        raise InputError("give either --key or --key-file")
    for given in filter(None, (file, key_file)):
        _check_text_output(given, out, False)
    _write(convert(read_text(file), read_key(key_file) if key_file else key), out)


def _check_text_output(file: str, out: str | None, as_json: bool) -> None:
    writable_paths(file, out, None, as_json)
    if out is not None:
        from lehr.formats.tables.table import check_output

        try:
            check_output(out, also=[".xlsx"])
        except InputError:
            raise InputError(f"{out}: only plain text is written; end the name in .txt") from None


def _write(text: str, out: str | None) -> None:
    text += "\n" * (not text.endswith("\n"))
    if out in (None, "-") and sys.stdout.isatty():
        click.echo("\n".join(printable(line.expandtabs()) for line in text.split("\n")), nl=False)
    else:
        write_output("-" if out is None else out, text.encode())


def _known(assignments: Sequence[str]) -> dict[str, str]:
    known: dict[str, str] = {}
    for assignment in assignments:
        symbol, equals, letter = assignment[:-2], assignment[-2:-1], assignment[-1:]
        if not symbol or equals != "=":
            raise InputError(f"--known takes SYMBOL=LETTER, such as x=e, not {assignment!r}")
        if known.setdefault(symbol, letter) != letter:
            raise InputError(f"--known gives {symbol!r} two different letters")
    return known


def _summary(result: "lehr.Decryption") -> dict[str, Any]:
    def named(symbol: str) -> str:
        return "space" if symbol == " " else symbol

    def beginning(text: str) -> str:
        text = " ".join(text[: 2 * _LONGEST_SHOWN].split())
        return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"

    kind = "homophonic" if result.homophonic else "simple"
    lines: dict[str, Any] = {"verdict": f"{_VERDICTS[result.verdict]} ({min(result.confidence, 0.99):.0%} sure)"}
    if result.verdict == "doubtful" and result.stop == "time":
        lines["stopped"] = "time ran out; more --seconds may find a better reading"
    if not result.readable:
        return lines | {"guess": beginning(result.plaintext), "seed": result.seed}
    lines["cipher"] = f"{kind} substitution of {result.language}, spaces {result.spaces}"
    lines["key"] = " ".join(f"{named(symbol)}={named(letter)}" for symbol, letter in result.key.items())
    if result.unsure:
        lines["unsure"] = ", ".join(
            f"{named(symbol)}={'/'.join(map(named, letters)) or '?'}" for symbol, letters in result.unsure.items()
        )
        if "[" in (marked := beginning(result.marked)):
            lines["marked"] = marked
    shown = {beginning(result.plaintext)}
    for text, probability in result.alternatives:
        if probability >= 0.01 and beginning(text) not in shown:
            lines[f"or ({len(shown) + 1})"] = f"{beginning(text)} ({probability:.0%})"
            shown.add(beginning(text))
    return lines | {"seconds": f"{result.seconds:.2f}", "seed": result.seed}
