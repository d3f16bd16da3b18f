"""Fuzzes the C++ front end: random expressions that mix host values, literals, expressions and types.

Each is written twice, for weft and as plain C++ with the manual's rules spelt out. One program checks that the two have
the same type and the same values, with the operands as a lambda's parameters, as whole arrays, and as a Program's.

Usage: front_end.py COUNT SEED COMPILER [FLAG]...
"""

import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
FLOATS = ["float", "double", "half", "bfloat16"]
SHIFT_OPERATORS = ["<<", ">>"]


def width(name: str) -> int:
    return int(name[1:])


@dataclass
class Term:
    weft: str
    plain: str


class Generator:
    """Makes expressions over the operands `a` and `b`."""

    def __init__(self, dice: random.Random, a: str, b: str) -> None:
        self.dice = dice
        self.operands = {"a": a, "b": b}

    def any_type(self) -> str:
        return self.dice.choice(INTEGERS + FLOATS)

    def host(self, beside: str) -> Term:
        """A host number of any type that may stand beside an expression of type `beside`, which it then takes."""
        dice = self.dice
        if beside in FLOATS and dice.random() < 0.6:
            text = f"{dice.choice(FLOATS)}({dice.choice([0.1, -2.5, 1e-3, 3.0, 1 / 3, -0.0, 1000.7])})"
        else:
            own = dice.choice(INTEGERS)
            sizes = [width(name) - (name[0] == "i") for name in (own, beside) if name in INTEGERS]
            value = dice.choice([1, 2, 3, 7, 100, 2 ** min(sizes) - 1 if beside in INTEGERS else 50])
            if own[0] == "i" and beside[0] != "u" and dice.random() < 0.3:
                value = -value
            if abs(value) < 2**31 and dice.random() < 0.25:
                return Term(f"lit<{value}>", f"{beside}({value})")
            text = f"{own}({value}{'ULL' if value >= 2**63 else 'LL'})"
        return Term(text, f"{beside}(+{text})")

    def pair(self, of: str, depth: int) -> tuple[Term, Term]:
        terms = [self.expression(of, depth), self.host(of) if self.dice.random() < 0.6 else self.expression(of, depth)]
        self.dice.shuffle(terms)
        return terms[0], terms[1]

    def test(self, depth: int) -> Term:
        if depth > 0 and self.dice.random() < 0.3:
            x, y, symbol = self.test(depth - 1), self.test(0), self.dice.choice(["&&", "||", "!="])
        else:
            (x, y), symbol = self.pair(self.any_type(), depth), self.dice.choice(["<", "<=", ">", ">=", "==", "!="])
        return Term(f"({x.weft} {symbol} {y.weft})", f"({x.plain} {symbol} {y.plain})")

    def shift(self, of: str, depth: int) -> Term:
        """The count has any integer type, and does not decide the type of a host number that is as wide as an int."""
        counted = self.dice.choice([name for name in INTEGERS if of != "i32" or width(name) < 32 or name == "i32"])
        count = self.expression(counted, depth)
        value = self.expression(of, depth)
        if width(of) >= 32 and self.dice.random() < 0.6:
            text = f"{of}({self.dice.choice([1, 5, 2 ** (width(of) - 2) + 3])}LL)"
            value = Term(text, text)
        symbol, mask = self.dice.choice(SHIFT_OPERATORS), width(of) - 1
        return Term(
            f"({value.weft} {symbol} ({count.weft} & {mask}))", f"{of}({value.plain} {symbol} ({count.plain} & {mask}))"
        )

    def expression(self, of: str, depth: int) -> Term:
        """An expression, and never a host number alone, whose element type is `of`."""
        dice = self.dice
        if depth == 0:
            name = dice.choice(list(self.operands))
            return Term(name, name) if self.operands[name] == of else Term(f"cast<{of}>({name})", f"to<{of}>({name})")
        form = dice.choice(["binary", "binary", "binary", "divide", "extreme", "cond", "cast", "negate", "shift", "shift"])
        if form == "cast":
            x = self.test(depth - 1) if dice.random() < 0.2 else self.expression(self.any_type(), depth - 1)
            return Term(f"cast<{of}>({x.weft})", f"to<{of}>({x.plain})")
        if form == "shift" and of in INTEGERS:
            return self.shift(of, depth - 1)
        if form == "negate":
            x = self.expression(of, depth - 1)
            return Term(f"(-{x.weft})", f"{of}(-{x.plain})")
        x, y = self.pair(of, depth - 1)
        if form == "cond":
            test = self.test(depth - 1)
            # The sides of a cond must have one type, and a host number takes that of the other side.
            return Term(f"cond({test.weft}, {x.weft}, {y.weft})", f"({test.plain} ? {x.plain} : {y.plain})")
        if form == "extreme":
            name = dice.choice(["min", "max"])
            return Term(f"weft::{name}({x.weft}, {y.weft})", f"plain_{name}({x.plain}, {y.plain})")
        symbol = dice.choice(["+", "-", "*"] + (["&", "|", "^"] if of in INTEGERS else ["/"]))
        if form == "divide" and of in INTEGERS:
            symbol, divisor = dice.choice(["/", "%"]), self.expression(of, depth - 1)
            y = Term(f"(({divisor.weft} & 63) + 1)", f"{of}(({divisor.plain} & 63) + 1)")
        return Term(f"({x.weft} {symbol} {y.weft})", f"{of}({x.plain} {symbol} {y.plain})")


def make_case(seed: int) -> str:
    dice = random.Random(seed)
    a, b, result = (dice.choice(INTEGERS + FLOATS) for _ in range(3))
    term = Generator(dice, a, b).expression(result, dice.choice([1, 2, 2, 3]))
    return (
        f'  check<{a}, {b}, Form::{dice.choice(["lambda", "lambda", "arrays", "program"])}>({seed}, "{term.weft}",\n'
        f"    [](auto a, auto b) {{ return {term.weft}; }},\n"
        f"    []({a} a, {b} b) {{ return {term.plain}; }});\n"
    )


def main() -> int:
    count, first, compiler = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    cases = "".join(make_case(seed) for seed in range(first, first + count))
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "cases.cpp"), Path(folder, "cases")
        source.write_text(f'#include "front_end.hpp"\nint main() {{\n{cases}  return report();\n}}\n')
        flags = ["-std=c++20", "-w", "-fwrapv", "-ffp-contract=off", f"-I{Path(__file__).parent}"]
        subprocess.run([compiler, *flags, str(source), "-o", str(program), *sys.argv[4:]], check=True)
        return subprocess.run([str(program)], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
