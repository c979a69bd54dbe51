"""The shell's sums of whole numbers, and its tests. An unknown input gives an unknown result."""

import operator
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from pipetui.frameworks.shell.unknowns import is_known, unknown, without_unset

# A test's result is text too, so that it can be unknown.
TRUE, FALSE = "1", "0"
_NUMBER = re.compile(r"\s*-?[0-9]{1,18}\s*")
_LARGEST_POWER = 64
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if a * b >= 0 else -(-a // b),
    "%": lambda a, b: a % b if a * b >= 0 else -(-a % b),
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda a, b: bool(a and b),
    "||": lambda a, b: bool(a or b),
}
_COMPARISONS = {"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}


def calculate(left: str, sign: str, right: str, line: int) -> str:
    if not (sign in _OPERATORS and _NUMBER.fullmatch(left) and _NUMBER.fullmatch(right)):
        return unknown(line, left, right)
    is_power = sign in ("**", "<<", ">>")
    if (is_power and not 0 <= int(right) <= _LARGEST_POWER) or (sign in "/%" and not int(right)):
        return unknown(line)
    result = str(int(_OPERATORS[sign](int(left), int(right))))
    return result if _NUMBER.fullmatch(result) else unknown(line)


def negated(result: str) -> str:
    return {TRUE: FALSE, FALSE: TRUE}.get(result, result)


def any_of(results: list[str]) -> str:
    return TRUE if TRUE in results else next((each for each in results if each != FALSE), FALSE)


def all_of(results: list[str]) -> str:
    return negated(any_of(list(map(negated, results))))


def matches(text: str, pattern: str, line: int) -> str:
    if pattern != "*" and not is_known(text + pattern):
        return unknown(line, text, pattern)
    return TRUE if fnmatchcase(text, pattern) else FALSE


def result_of_test(words: list[str], line: int) -> str:
    """For the words between the brackets of [ ] or [[ ]]. A test of a file is unknown."""
    for joints, join in (("-o", "||"), any_of), (("-a", "&&"), all_of):
        if at := next((i for i, word in enumerate(words) if word in joints), 0):
            return join([result_of_test(words[:at], line), result_of_test(words[at + 1 :], line)])
    match words:
        case ["!", *rest]:
            return negated(result_of_test(rest, line))
        case ["-z", text]:
            return matches(without_unset(text), "", line)
        case ["-n", text] | [text]:
            return negated(result_of_test(["-z", text], line))
        case [left, "=" | "==" | "!=" as sign, right]:
            if "" in (left, right):
                left, right = without_unset(left), without_unset(right)
            result = matches(left, right, line)
            return negated(result) if sign == "!=" else result
        case [left, sign, right] if sign in _COMPARISONS:
            return calculate(left, _COMPARISONS[sign], right, line)
    return unknown(line, *words)
