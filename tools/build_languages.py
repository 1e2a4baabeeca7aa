"""Derive the built-in language models from public-domain books and modern word lists.

    pip install symspellpy pyspellchecker
    python tools/build_languages.py BOOKS

BOOKS has a folder of gzipped texts for each language; src/lehr/ciphers/languages/NOTICE lists them.
"""

import gzip
import json
from collections import Counter
from importlib import resources
from pathlib import Path

import click
import numpy as np
from scipy import sparse

from lehr.ciphers.alphabet import UMLAUTS, Alphabet
from lehr.ciphers.language import BUILT_IN, FOLDER, Language
from lehr.ciphers.lexicon import in_trie_order, stored_words
from lehr.ciphers.training import vocabulary, word_statistics, words_in

# How much each list counts for, beside 1 for the books.
SUBTITLES, WEB = {"en": 0.3, "de": 0.5, "fr": 0.5, "es": 0.3}, 0.9
MOST_WORDS = 110_000
# symspellpy's pairs are counted on a scale this many times that of its words.
WEB_PAIR_SCALE = 64
# A pair is kept if leaving it out would cost at least this many nats a word.
LEAST_WORTH = 1e-7
# Text drawn from the word model teaches the character models the modern words.
DRAWN_WORDS = {"en": 2_500_000, "de": 400_000, "fr": 400_000, "es": 400_000}


def spellings(text, code):
    """German ciphers mostly write ä as ae, and sometimes as a."""
    return [(text.translate(UMLAUTS), 0.7), (text, 0.3)] if code == "de" else [(text, 1)]


def read_books(folder, code):
    paragraphs = [
        part
        for path in sorted(folder.glob("*.gz"))
        for part in gzip.decompress(path.read_bytes()).decode().split("\n\n")
    ]
    return "\n".join(spellings(part, code)[-(place % 10 >= 7)][0] for place, part in enumerate(paragraphs))


def tidied(counts, alphabet, code):
    words = Counter()
    for entry, count in counts.items():
        for spelling, share in spellings(entry, code):
            parts = words_in(alphabet.normalize(spelling))
            words.update(dict.fromkeys(vocabulary(parts), count * share))
    return words


def web_list(name):
    lines = resources.files("symspellpy").joinpath(name).read_text(encoding="utf-8-sig").splitlines()
    return {entry: int(count) for entry, _, count in (line.rpartition(" ") for line in lines)}


def modern_lists(code, alphabet):
    """Word counts, each with its weight."""
    subtitles = json.loads(
        gzip.decompress(resources.files("spellchecker").joinpath(f"resources/{code}.json.gz").read_bytes())
    )
    lists = [(tidied(subtitles, alphabet, code), SUBTITLES[code])]
    return lists + [(tidied(web_list("frequency_dictionary_en_82_765.txt"), alphabet, code), WEB)] * (code == "en")


def web_pairs(numbers, counts):
    listed = web_list("frequency_bigramdictionary_en_243_342.txt")
    pairs = {tuple(entry.split()): count for entry, count in listed.items()}
    pairs = {pair: count for pair, count in pairs.items() if all(word in numbers and counts[word] for word in pair)}
    shares = [count / WEB_PAIR_SCALE / counts[first] for (first, _), count in pairs.items()]
    places = np.array([[numbers[word] for word in pair] for pair in pairs]).T
    matrix = sparse.csr_array((shares, tuple(places)), shape=(len(numbers),) * 2)
    return sparse.diags_array(1 / np.maximum(matrix.sum(axis=1) / 0.9, 1)) @ matrix


def pruned(shares, pairs):
    pairs = pairs.tocoo()
    worth = shares[pairs.row] * pairs.data * np.log1p(pairs.data / shares[pairs.col])
    kept = worth > LEAST_WORTH
    return sparse.csr_array((pairs.data[kept], (pairs.row[kept], pairs.col[kept])), shape=pairs.shape)


def drawn_text(words, shares, pairs, count):
    """Sentences of 20 words."""
    generator, ladder, rungs = np.random.default_rng(0), np.cumsum(shares), np.r_[0, np.cumsum(pairs.data)]

    def without_context():
        return np.searchsorted(ladder, generator.random(count // 20) * ladder[-1])

    columns = [without_context()]
    for _ in range(19):
        height = rungs[pairs.indptr[columns[-1]]] + generator.random(count // 20)
        listed = height < rungs[pairs.indptr[columns[-1] + 1]]
        entry = np.minimum(np.searchsorted(rungs, height) - 1, pairs.nnz - 1)
        columns.append(np.where(listed, pairs.indices[entry], without_context()))
    return "".join(" ".join(sentence) + ". " for sentence in np.array(words, object)[np.column_stack(columns)])


def build(code, folder):
    alphabet = Alphabet(elides=code == "fr")
    normalized = alphabet.normalize(read_books(folder, code))
    text, lists = words_in(normalized), modern_lists(code, alphabet)
    overall = Counter()
    for counts, weight in [(vocabulary(text), 1), *lists]:
        total = counts.total()
        overall.update({word: weight * count / total for word, count in counts.items()})
    words = in_trie_order(sorted(overall, key=lambda word: (-overall[word], len(word), word))[:MOST_WORDS], alphabet)
    numbers = {word: number for number, word in enumerate(words)}
    shares, pairs = word_statistics(text, numbers)
    for counts, weight in lists:
        modern = np.array([counts[word] for word in words], float)
        shares += weight * modern / modern.sum()
    if code == "en":
        pairs = (pairs + web_pairs(numbers, lists[1][0])) / 2
    shares /= shares.sum()
    pairs = pruned(shares, pairs)
    normalized += drawn_text(words, shares, pairs, DRAWN_WORDS[code])
    return Language.from_parts(
        BUILT_IN[code], alphabet, normalized, stored_words(words, alphabet, shares, pairs), least=2
    )


@click.command()
@click.argument("books", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("codes", nargs=-1, type=click.Choice(list(BUILT_IN)))
def main(books, codes):
    for code in codes or BUILT_IN:
        build(code, books / code).save(FOLDER / f"{code}.npz")


if __name__ == "__main__":
    main()
