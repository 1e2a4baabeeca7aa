"""Texts that no model has seen, and ways to encipher them that owe nothing to the library."""

import re
import string

import numpy as np

ENGLISH = (
    "The ferry to the island leaves at seven, and it doesn't wait for anybody. Last winter the harbour froze "
    "over, so the bread was carried across the ice on a sledge. My grandmother remembers a year when the "
    "school was closed for six weeks, and the children learned their lessons in the kitchen of the lighthouse"
    " keeper. She says that they were never so happy before or since, although the food was very plain and "
    "the wind blew all night. Now there is talk of a bridge, which the young people want and the old people "
    "quietly dread."
)
OTHERS = {
    "German": (
        "Am frühen Morgen fuhr der alte Fischer mit seinem kleinen Boot auf den See hinaus. Das Wasser war ruhig,"
        " und über den Bergen wurde der Himmel langsam hell. Er dachte an seine Tochter, die in der Stadt wohnte."
    ),
    "French": (
        "Le petit train quitte la gare chaque matin à sept heures et traverse toute la vallée. Les enfants "
        "regardent par la fenêtre les vaches qui dorment dans l'herbe, pendant que leurs parents lisent le "
        "journal."
    ),
    "Spanish": (
        "Todas las mañanas el panadero abre su tienda antes de que salga el sol. Los vecinos del pueblo esperan "
        "en la calle y hablan del tiempo, mientras los niños corren hacia la escuela con los libros en la mano."
    ),
}
LETTERS = string.ascii_lowercase


def letters_of(text):
    return re.sub("[^a-z]", "", text.lower())


def shuffled(symbols, seed):
    return np.random.default_rng(seed).permutation(list(symbols)).tolist()


def substituted(text, seed=0, symbols=LETTERS):
    key = shuffled(symbols, seed)
    return "".join(
        (key[LETTERS.index(each.lower())].upper() if each.isupper() else key[LETTERS.index(each)])
        if each.lower() in LETTERS
        else each
        for each in text
    )


def grouped(text):
    return " ".join(re.findall(".{1,5}", text))


def with_homophones(letters, symbols, seed=0):
    """A list of symbols, which are shared out by the letters' frequencies."""
    generator, counts = np.random.default_rng(seed), np.array([letters.count(letter) for letter in LETTERS])
    shares = np.sign(counts)
    while shares.sum() < len(symbols):
        shares[(counts / np.maximum(shares, 1)).argmax()] += 1
    choices = dict(zip(LETTERS, np.split(np.array(shuffled(symbols, seed)), np.cumsum(shares)), strict=False))
    return [str(generator.choice(choices[letter])) for letter in letters]


def share_right(result, text):
    return np.mean([a == b for a, b in zip(letters_of(result.plaintext), letters_of(text), strict=True)])
