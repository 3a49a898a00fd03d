"""Random values as text, leaning towards the edges of each type."""

import json
import struct
from random import Random

from support.scalars import literal

INTEGER_BITS = {"smallint": 16, "integer": 32, "bigint": 64}
NUMBER_TYPES = [*INTEGER_BITS, "numeric", "real", "float8"]
SPECIAL_FLOATS = ["0", "-0", "1", "-1", "0.5", "2.5", "NaN", "Infinity", "-Infinity"]


def integer(random: Random, bits: int) -> int:
    if random.random() < 0.2:
        return random.choice([0, 1, -1, 2 ** (bits - 1) - 1, -(2 ** (bits - 1))])
    return random.choice([1, -1]) * random.getrandbits(random.randrange(1, bits))


def numeric(random: Random, most_digits: int = 38) -> str:
    count = random.randint(1, random.choice([2, 6, min(18, most_digits), most_digits]))
    digits = "".join(random.choices(random.choice(["0123456789"] * 3 + ["9", "05", "01"]), k=count))
    scale = random.choice([0, 2, random.randint(0, count + 3)])
    return f"{random.choice(['', '', '-'])}{digits}e-{scale}"


def floating(random: Random, type_name: str) -> str:
    kind = random.random()
    if kind < 0.1:
        return random.choice(SPECIAL_FLOATS)
    if kind < 0.4:
        code = "f" if type_name == "real" else "d"
        return repr(struct.unpack(code, random.randbytes(struct.calcsize(code)))[0])
    return f"{random.uniform(-1, 1) * 10 ** random.randint(-3, 12):.{random.randint(0, 19)}f}"


def number(random: Random, type_name: str) -> str:
    """A literal of one of NUMBER_TYPES."""
    if type_name in INTEGER_BITS:
        return literal(integer(random, INTEGER_BITS[type_name]), type_name)
    spelled = numeric(random) if type_name == "numeric" else floating(random, type_name)
    return literal(spelled, type_name)


def text(random: Random, alphabet: str = "aabbAB  ,'\\é€😀", longest: int = 8) -> str:
    return "".join(random.choices(alphabet, k=random.randint(0, longest)))


def json_key(random: Random) -> str:
    return random.choice(["a", "b", "c", "aa", "é", "0", "", "\n", '"', "\x01", "a, b: [c"])


def json_text(random: Random, depth: int = 2) -> str:
    """With unsorted and repeated keys, and few enough values that equal ones come up."""
    kind = random.randrange(5 if depth else 2)
    if kind == 0:
        numbers = ["1", "1.0", "1e0", "-0", "-1.5", "-1.25", "10", "9.99", "12e-3", "1E+2"]
        return random.choice(["null", "true", "false", *numbers])
    if kind == 1:
        return json.dumps(json_key(random), ensure_ascii=random.random() < 0.5)
    items = [json_text(random, depth - 1) for _ in range(random.randrange(4))]
    if kind == 2:
        return "[" + " ,".join(items) + "]"
    return "{" + ",".join(f"{json.dumps(json_key(random))} :{item}" for item in items) + "}"
