"""Ciphers of passages that no model was trained on, beside subbreaker."""

import re
import statistics
import string
import subprocess
import sys
import tempfile
from importlib import resources
from itertools import pairwise
from pathlib import Path

import numpy as np

import lehr
from benchmarks.harness import benchmark, command, figure, spread, timed
from lehr.ciphers.alphabet import Alphabet

_PASSAGES, _PEERS_PASSAGES, _PEERS_ROUNDS = 100, 20, 100
_QUOTATIONS = 600
_FORTUNES = "education literature people politics wisdom work love platitudes science art humorists law".split()  # noqa: SIM905
_CONFIDENCES = (0, 0.2, 0.5, 0.7, 0.9, 0.99, 1)
_ZODIAC = {
    "zodiac408": "ilikekillingpeoplebecauseitissomuchfun",
    "zodiac340_untransposed": "ihopeyouarehavinglotsoffanintryingtocatchme",
}
_LOADING = """
import time, lehr.ciphers.cracking
from lehr.ciphers.language import as_language
from lehr.run.budget import now
began = now()
language = as_language("en")
language.table(spaced=False), language.lexicon
print(now() - began)
"""


def _brown(settings):
    """The odd-numbered texts of the nine genres that are not fiction. Constants were fitted on the even ones."""
    files = sorted((settings.data / "brown").glob("c[a-j][0-9][13579]"))
    return [" ".join(word.rpartition("/")[0] for word in file.read_text().split()) for file in files]


def _passages(documents, letters, count, *, spaced, elides=False):
    """From the start of a random word, and cut after so many letters, wherever that falls."""
    generator, alphabet = np.random.default_rng([letters, 2027]), Alphabet(elides=elides)
    for _ in range(count):
        words = alphabet.normalize(documents[generator.integers(len(documents))]).replace(".", "").split()
        text = " ".join(words[generator.integers(len(words) - letters) :][:letters])
        yield re.match(f"( ?[a-z]){{{letters}}}", text)[0] if spaced else text.replace(" ", "")[:letters]


def _enciphered(text, seed, symbols=0):
    generator = np.random.default_rng(seed)
    if not symbols:
        return lehr.encipher(text, "".join(generator.permutation(list(string.ascii_lowercase))))
    counts = np.array([text.count(letter) for letter in string.ascii_lowercase])
    shares = np.sign(counts)
    while shares.sum() < symbols:
        shares[(counts / np.maximum(shares, 1)).argmax()] += 1
    letters = np.repeat(list(string.ascii_lowercase), shares).tolist()
    return lehr.encipher(text, dict(zip(generator.permutation(symbols) + 10, letters, strict=True)), seed=seed)


def _is_right(found, text):
    found, text = (re.sub("[^a-z]", "", each.lower()) for each in (found, text))
    return len(found) == len(text) and statistics.mean(map(str.__eq__, found, text)) >= 0.95


def _row(title, passages, symbols=0, **options):
    results = [lehr.crack(_enciphered(text, seed, symbols), seed=seed, **options) for seed, text in enumerate(passages)]
    right = [_is_right(result.plaintext, text) for result, text in zip(results, passages, strict=True)]
    claimed = [each for each, result in zip(right, results, strict=True) if result.verdict == "solved"]
    return {
        "cipher": title,
        "right": f"{sum(right)} of {len(right)}",
        'right when called "solved"': f"{sum(claimed)} of {len(claimed)}",
        "mean seconds": figure(statistics.mean(result.seconds for result in results)),
        "longest": figure(max(result.seconds for result in results)),
    }


@benchmark(cores=1)
def ciphers(settings):
    brown = _brown(settings)
    for spaced, letters in (False, 50), (False, 75), (False, 100), (True, 30), (True, 40):
        passages = list(_passages(brown, letters, _PASSAGES, spaced=spaced))
        yield _row(f"{letters} letters, {'with' if spaced else 'no'} spaces", passages)
    yield _row("400 letters in 50 symbols, no spaces", list(_passages(brown, 400, _PASSAGES, spaced=False)), 50)
    for name in "German", "French", "Spanish":
        debates = [
            file.read_text(encoding="utf-8")
            for file in sorted((settings.data / "europarl_raw" / name.lower()).iterdir())
        ]
        debates = [text[first : first + 20_000] for text in debates for first in range(0, len(text) - 20_000, 20_000)]
        passages = list(_passages(debates, 75, _PASSAGES // 2, spaced=False, elides=name == "French"))
        yield _row(f"{name}, 75 letters, no spaces", passages, language=name)


def _quotations(settings):
    """Every second quotation of 30 to 150 letters, with its attribution. The others were used in development."""
    files = [(settings.data / "fortunes" / name).read_text(encoding="utf-8") for name in _FORTUNES]
    texts = [" ".join(text.split()).upper() for file in files for text in file.split("\n%\n")]
    plain = [text for text in texts if text.isascii() and text.isprintable()]
    texts = [text for text in plain if 30 <= sum(map(str.isalpha, text)) <= 150][1::2]
    return [texts[number] for number in np.random.default_rng(0).permutation(len(texts))[:_QUOTATIONS]]


@benchmark(cores=1)
def ciphers_calibration(settings):
    texts = _quotations(settings)
    results = [lehr.crack(_enciphered(text, seed), seed=seed) for seed, text in enumerate(texts)]
    right = np.array([_is_right(result.plaintext, text) for result, text in zip(results, texts, strict=True)])
    confidences = np.array([result.confidence for result in results])
    bands = np.digitize(confidences, _CONFIDENCES[1:-1])
    for band, (low, high) in enumerate(pairwise(_CONFIDENCES)):
        yield {
            "confidence": f"{low} to {high}",
            "puzzles": str((bands == band).sum()),
            "expected right": f"{confidences[bands == band].sum():.1f}",
            "right": str(right[bands == band].sum()),
        }


@benchmark(cores=1)
def ciphers_zodiac(settings):
    for name, opening in _ZODIAC.items():
        cipher = (settings.data / "ciphers" / f"{name}.txt").read_text()
        results = [lehr.crack(cipher, seed=seed) for seed in range(10)]
        right = sum(_is_right(result.plaintext.replace(" ", "")[: len(opening)], opening) for result in results)
        yield {
            "cipher": name,
            "opening read": f"{right} of {len(results)}",
            "seconds": spread(result.seconds for result in results),
            "longest": figure(max(result.seconds for result in results)),
        }


@benchmark(cores=1, peers=["subbreaker"])
def ciphers_peer(settings):
    from subbreaker import Breaker

    with resources.files("subbreaker").joinpath("quadgram/EN.json").open() as file:
        breaker = Breaker(file)
    lehr.crack("Khoor zruog"), lehr.crack("khoorzruog")
    for letters in 100, 200:
        passages = list(_passages(_brown(settings), letters, _PEERS_PASSAGES, spaced=False))
        ciphers = [_enciphered(text, seed) for seed, text in enumerate(passages)]
        runs = {
            "Lehr": [timed(lehr.crack, cipher, seed=seed) for seed, cipher in enumerate(ciphers)],
            "subbreaker": [timed(breaker.break_cipher, cipher, _PEERS_ROUNDS) for cipher in ciphers],
        }
        row = {"letters, no spaces": letters}
        for who, results in runs.items():
            right = sum(_is_right(result.plaintext, text) for (result, _), text in zip(results, passages, strict=True))
            row |= {f"{who}, right": f"{right} of {len(passages)}", f"{who}, seconds": spread(s for _, s in results)}
        yield row | {"ratio": figure(sum(s for _, s in runs["subbreaker"]) / sum(s for _, s in runs["Lehr"]))}


@benchmark(cores=2)
def ciphers_command(settings):
    book = "\n".join(_brown(settings))[: 10**6]
    texts = {
        "200 letters, first time": book[:250],
        "200 letters": book[:250],
        "a million characters": book,
        "the same with no spaces": re.sub("[^A-Za-z]", "", book),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cipher.txt"
        for title, text in texts.items():
            path.write_text(cipher := _enciphered(text, 0))
            seeds = settings.seeds[: 1 if "first" in title else None]
            if "no spaces" in title:
                command("crack", path)
            row = {
                "text": title,
                "`lehr crack`, seconds": spread(command("crack", path, "--seed", seed)[1] for seed in seeds),
            }
            if "first" not in title:
                row["`lehr.crack`, seconds"] = spread(timed(lehr.crack, cipher, seed=seed)[1] for seed in seeds)
            yield row
    loads = [float(subprocess.check_output([sys.executable, "-c", _LOADING])) for _ in settings.seeds]
    yield {"text": "loading English alone", "`lehr.crack`, seconds": spread(loads)}
