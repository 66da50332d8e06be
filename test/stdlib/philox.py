"""Philox 4x32-10 in NumPy, whose own Philox has 64-bit words."""

from typing import Any

import numpy as np

WORD = 2**32 - 1


def philox(counter: list[Any], key: list[int]) -> list[Any]:
    words: list[Any] = [np.asarray(word, np.uint64) for word in counter]
    for number in range(10):
        first, second = (key[0] + number * 0x9E3779B9) & WORD, (key[1] + number * 0xBB67AE85) & WORD
        p, q = words[0] * np.uint64(0xD2511F53), words[2] * np.uint64(0xCD9E8D57)
        words = [(q >> 32) ^ words[1] ^ first, q & WORD, (p >> 32) ^ words[3] ^ second, p & WORD]
    return words


def bits(seed: int, offset: Any) -> list[Any]:
    return philox([offset & WORD, offset >> 32, 0, 0], [seed & WORD, seed >> 32])


def uniform(seed: int, offset: Any) -> Any:
    return np.maximum((bits(seed, offset)[0] >> 8) / 2**24, 2**-25)
