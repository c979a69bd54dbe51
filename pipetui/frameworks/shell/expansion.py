"""A script's variables, and what its words come to under them."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from pipetui.base.errors import InputError
from pipetui.frameworks.shell.arithmetic import FALSE, TRUE, calculate, result_of_test
from pipetui.frameworks.shell.unknowns import is_known, unknown, unset, without_unset

Variables = dict[str, tuple[str, ...]]

# Private-use characters: where one word ends, and where quotes make a word of nothing.
_BREAK, _QUOTES = "\ue002", "\ue003"
_EXPANSIONS = ("simple_expansion", "expansion", "arithmetic_expansion", "command_substitution")
_EXPRESSIONS = ("binary_expression", "unary_expression")
# The text that a script may make in all, as doubling a variable soon fills any memory.
_MOST_CHARACTERS = 20_000_000


def source_of(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


class Expander:
    """Every variable is an array, and "@" holds the positional arguments."""

    def __init__(self) -> None:
        self.variables: Variables = {"@": ()}
        # While a script within the script is read: the line that it stands on.
        self.outer_line = 0
        self._characters = 0

    def line_of(self, node: Node) -> int:
        return self.outer_line or node.start_point[0] + 1

    def words(self, node: Node) -> list[str]:
        """As a command's arguments, which are split at the spaces of unquoted variables."""
        words = filter(None, self._expand(node, is_quoted=False).split(_BREAK))
        return [word.replace(_QUOTES, "") for word in words]

    def text(self, node: Node) -> str:
        """As an assignment's value, which is not split."""
        return self._expand(node, is_quoted=True).replace(_BREAK, " ").replace(_QUOTES, "")

    def sum(self, node: Node) -> str:
        line, parts = self.line_of(node), node.named_children
        sign = source_of(node.child_by_field_name("operator"))
        match node.type, parts:
            case "binary_expression", [left, right]:
                return self._operation(left, sign, self.sum(right))
            case "postfix_expression", [counter]:
                return self._operation(counter, f"{sign[0]}=", "1")
            case "unary_expression", [operand]:
                return calculate("0", "==" if sign == "!" else sign, self.sum(operand), line)
            case "ternary_expression", [condition, yes, no]:
                result = calculate(self.sum(condition), "!=", "0", line)
                return self.sum(yes if result == TRUE else no) if is_known(result) else result
            case "parenthesized_expression" | "arithmetic_expansion", [inner]:
                return self.sum(inner)
        is_name = node.type == "subscript" or source_of(node).isidentifier()
        value = " ".join(self._values(node)) if is_name else self.text(node)
        return calculate(value, "+", "0", line)

    def test(self, node: Node) -> str:
        """What stands in brackets. The parser binds -a and -o wrongly, so it is read flat."""
        return result_of_test(list(self._flattened(node.children[1:-1])), self.line_of(node))

    def _flattened(self, nodes: list[Node]) -> Iterator[str]:
        for node in nodes:
            if node.type in _EXPRESSIONS:
                yield from self._flattened(node.children)
            elif node.type == "parenthesized_expression":
                yield "" if (result := self.test(node)) == FALSE else result
            else:
                yield self.text(node)

    def _operation(self, left: Node, sign: str, right: str) -> str:
        line = self.line_of(left)
        if sign not in ("=", "+=", "-=", "*=", "/="):
            return calculate(self.sum(left), sign, right, line)
        value = right if sign == "=" else calculate(self.sum(left), sign[0], right, line)
        self.variables[source_of(left)] = (value,)
        return value

    def _expand(self, node: Node, *, is_quoted: bool) -> str:
        match node.type:
            case "raw_string":
                return _QUOTES + source_of(node)[1:-1]
            case "string":
                inner = self._interpolated(node, 1, '$`"\\')
                return inner if source_of(node).endswith(('@]}"', '@"')) else _QUOTES + inner
            case "heredoc_body":
                return self._interpolated(node, 0, "$`\\")
            case "concatenation" | "command_name":
                return "".join(self._expand(part, is_quoted=is_quoted) for part in node.children)
            case kind if kind in _EXPANSIONS:
                text = self._substituted(node)
                self._characters += len(text)
                if self._characters > _MOST_CHARACTERS:
                    raise InputError(f"its variables grow too long on line {self.line_of(node)}.")
                return text if is_quoted else re.sub(r"\s+", _BREAK, text)
        return re.sub(r"\\(.)", r"\1", source_of(node))

    def _interpolated(self, node: Node, margin: int, escapes: str) -> str:
        """Text between expansions is taken from the source, as the tree leaves some of it out."""
        source, pieces, start = node.text or b"", [], margin
        escaped = re.compile(rf"\\(?:\n|([{re.escape(escapes)}]))")
        for child in node.named_children:
            if child.type in _EXPANSIONS:
                # The parser may count the spaces before an expansion as a part of it.
                own = child.text or b""
                end = child.end_byte - node.start_byte
                literal = source[start : end - len(own.lstrip())].decode()
                pieces += [escaped.sub(r"\1", literal), self._expand(child, is_quoted=True)]
                start = end
        rest = source[start : len(source) - margin].decode()
        return "".join(pieces) + escaped.sub(r"\1", rest)

    def _substituted(self, node: Node) -> str:
        if node.type == "arithmetic_expansion":
            return self.sum(node)
        if node.type == "command_substitution":
            return self._output(node)
        if node.type == "simple_expansion":
            return _BREAK.join(self._values(node.children[-1]))
        match node.children[1:-1]:
            case [name]:
                return _BREAK.join(self._values(name))
            case [sign, name] if sign.type == "#" and name.type == "subscript":
                return str(len(self._values(name)))
            case [name, sign, *operands] if name.is_named:
                return self._modified(name, sign.type, operands)
        return unknown(self.line_of(node))

    def _modified(self, name: Node, sign: str, operands: list[Node]) -> str:
        value = _BREAK.join(self._values(name))
        is_set = bool(without_unset(value)) or (not sign.startswith(":") and is_known(value))
        other = " ".join(self.text(operand).strip() for operand in operands)
        match sign.removeprefix(":"):
            case "-":
                return value if is_set else other
            case "=":
                if not is_set:
                    self.variables[source_of(name)] = (other,)
                return value if is_set else other
            case "+":
                return other if is_set else ""
            case "?":
                return value
            case "^^" | ",," if is_known(value):
                return value.upper() if sign == "^^" else value.lower()
        return unknown(self.line_of(name), value)

    def _values(self, node: Node) -> tuple[str, ...]:
        line, arguments = self.line_of(node), self.variables["@"]
        if node.type == "subscript":
            name, index = source_of(node.children[0]), node.children[-2]
            values = self.variables.get(name, (unset(name, line),))
            if source_of(index) in ("@", "*"):
                is_counted = source_of(node.prev_sibling) == "#"
                return values if source_of(index) == "@" or is_counted else (" ".join(values),)
            if not is_known(place := self.sum(index)):
                return (place,)
            return values[int(place) :][:1]
        if (name := source_of(node)) in ("@", "*"):
            return arguments
        if name == "#":
            return (str(len(arguments)),)
        if name.isdecimal() and name in map(str, range(1, len(arguments) + 1)):
            return (arguments[int(name) - 1],)
        if not re.fullmatch(r"\w+", name):
            return (unknown(line),)
        return self.variables.get(name, (unset(name, line),))[:1]

    def _output(self, node: Node) -> str:
        """Of all commands, only expr on two numbers is worked out."""
        line = self.line_of(node)
        if [child.type for child in node.named_children] == ["command"]:
            parts = node.named_children[0].named_children
            match [word for part in parts for word in self.words(part)]:
                case ["expr", left, sign, right]:
                    return calculate(left, sign, right, line)
        return unknown(line)
