"""Following a script's statements. A command is only noted, and no other file is opened.

Where a condition is unknown, every branch is followed, and what they disagree on is unknown.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from pipetui.base.errors import InputError
from pipetui.frameworks.shell.arithmetic import (
    FALSE,
    TRUE,
    all_of,
    any_of,
    calculate,
    matches,
    negated,
    result_of_test,
)
from pipetui.frameworks.shell.expansion import Expander, Variables, source_of
from pipetui.frameworks.shell.slurm import Allocation
from pipetui.frameworks.shell.unknowns import either, is_known, unknown

_MOST_STATEMENTS = 20_000
_SHELLS = ("bash", "sh", "zsh")
_NEVER_FAIL = ("true", ":", "cd", "mkdir", "echo", "set", "unset")
_REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")
_CLAUSES = ("elif_clause", "else_clause")
# Kept among the variables, so that a return or a break under an unknown condition is unknown too.
_RETURNED, _LEFT_LOOP = "!returned", "!left loop"

_Branch = Callable[[], object]


class Command(NamedTuple):
    """A command that the script may run, and what Slurm has been asked for by then."""

    words: list[str]
    line: int
    allocation: Allocation


class ShellReader:
    """What reading a script finds. Raises InputError for one that cannot be followed."""

    def __init__(self, script: str) -> None:
        self.commands: list[Command] = []
        self.allocation = Allocation()
        # The lines that the parser could make no sense of.
        self.broken_lines: list[int] = []
        self._parser = Parser(Language(tree_sitter_bash.language()))
        self._expander = Expander()
        self._functions: dict[str, Node] = {}
        self._statements = self._loops = 0
        # For each function that is running, what its local variables hide.
        self._hidden: list[Variables] = []
        try:
            self._read(script)
        except RecursionError:
            raise InputError("it is nested too deeply.") from None
        self.variables = self._expander.variables

    def _read(self, script: str, line: int = 0) -> None:
        expander, outer = self._expander, self._expander.outer_line
        expander.outer_line = outer or line
        self.allocation = self.allocation.with_directives(script)
        expander.variables |= self.allocation.variables
        self._run(self._parser.parse(script.encode()).root_node)
        expander.outer_line = outer

    def _run_all(self, nodes: Iterable[Node]) -> str:
        result, statements = TRUE, [x for x in nodes if x.is_named and x.type != "comment"]
        for place, node in enumerate(statements):
            if self._jump:
                self._after_jump(partial(self._run_all, statements[place:]))
                break
            result = self._run(node)
        return result

    @property
    def _jump(self) -> str:
        """The name of the jump that has, or may have, been taken."""
        return next(filter(self._expander.variables.get, (_RETURNED, _LEFT_LOOP)), "")

    def _after_jump(self, rest: _Branch) -> None:
        """What the jump skips may still run, if it is not known to have been taken."""
        jump = self._jump
        (mark,) = self._expander.variables.pop(jump)
        if not is_known(mark):
            self._choose(mark, rest)
        self._expander.variables[jump] = (mark,)

    def _run(self, node: Node) -> str:
        """Returns whether it succeeds."""
        expander, line = self._expander, self._expander.line_of(node)
        self._statements += 1
        if self._statements > _MOST_STATEMENTS:
            raise InputError(f"it runs more than {_MOST_STATEMENTS:,} statements, by line {line}.")
        if node.is_error or any(child.is_missing or child.is_error for child in node.children):
            self.broken_lines.append(
                next((expander.line_of(c) for c in node.children if c.is_error), line)
            )
        match node.type:
            case "command":
                return self._command(node)
            case "redirected_statement":
                return self._redirected(node)
            case "test_command":
                return expander.test(node)
            case "negated_command":
                return negated(self._run_all(node.children))
            case "list":
                return self._list(node)
            case "compound_statement" if node.children[0].type == "((" and node.named_children:
                return calculate(expander.sum(node.named_children[0]), "!=", "0", line)
            case "declaration_command":
                self._declare(node)
            case "variable_assignment":
                self._assign(node)
            case "unset_command":
                for name in node.named_children:
                    if source_of(name).isidentifier():
                        expander.variables.pop(source_of(name), None)
            case "function_definition":
                self._functions[source_of(node.named_children[0])] = node.named_children[-1]
            case "if_statement":
                self._if(node.children)
            case "case_statement":
                self._case(expander.text(node.named_children[0]), node.named_children[1:])
            case "for_statement":
                self._for(node)
            case "while_statement" | "c_style_for_statement":
                self._loop(node)
            case "subshell":
                before = dict(expander.variables)
                self._run_all(node.children)
                expander.variables = before
                return unknown(line)
            case _:
                return self._run_all(node.children)
        return TRUE

    def _declare(self, node: Node) -> None:
        if (
            self._hidden
            and node.children[0].type in ("local", "declare")
            and "-g" not in source_of(node).split()
        ):
            for part in node.named_children:
                name = source_of(part.child_by_field_name("name") or part)
                self._hidden[-1].setdefault(name, self._expander.variables.get(name, ()))
        self._run_all(node.children)

    def _assign(self, node: Node) -> None:
        expander, (target, sign, *given) = self._expander, node.children
        name = source_of(target.children[0] if target.type == "subscript" else target)
        old = expander.variables.get(name, ())
        if given and given[0].type == "array":
            items = (item for item in given[0].named_children if item.type != "comment")
            words = tuple(word for item in items for word in expander.words(item))
            if given[0].has_error:
                self.broken_lines.append(expander.line_of(node))
            expander.variables[name] = old + words if sign.type == "+=" else words
            return
        text = "".join(map(expander.text, given))
        if target.type != "subscript":
            start = old[0] if old and sign.type == "+=" else ""
            expander.variables[name] = (start + text, *old[1:])
        elif (place := expander.sum(target.children[-2])).isdecimal():
            expander.variables[name] = (*old[: int(place)], text, *old[int(place) + 1 :])
        else:
            expander.variables[name] = (unknown(expander.line_of(node), place),)

    def _command(self, node: Node, more: Iterable[Node] = ()) -> str:
        expander, line = self._expander, self._expander.line_of(node)
        skipped = ("variable_assignment", "comment", *_REDIRECTS)
        parts = [part for part in (*node.children, *more) if part.type not in skipped]
        if not (words := [word for part in parts for word in expander.words(part)]):
            return TRUE
        name, *arguments = words
        if name in self._functions:
            self._call(name, arguments)
            return unknown(line)
        if name == "test":
            return result_of_test(arguments, line)
        if name == "return" and self._hidden:
            expander.variables[_RETURNED] = (name,)
        elif name in ("break", "continue") and self._loops:
            expander.variables[_LEFT_LOOP] = (name,)
        elif name == "eval":
            self._read(" ".join(arguments), line)
        elif name == "let":
            self._read("\n".join(f"(( {each} ))" for each in arguments), line)
        elif name in ("read", "mapfile", "readarray"):
            expander.variables |= {each: (unknown(line),) for each in arguments if each != "@"}
        else:
            self._note(words, line)
        return TRUE if name in _NEVER_FAIL else FALSE if name == "false" else unknown(line, name)

    def _note(self, words: list[str], line: int) -> None:
        """A command that starts a shell, as srun bash -c does, stands for that shell's script."""
        shell = next(
            (i for i, x in enumerate(words) if x.rpartition("/")[2] in _SHELLS), len(words)
        )
        before = self.allocation
        if words[0] == "srun":
            self.allocation = before.with_options(" ".join(words[1:shell]))
        scripts = (
            script
            for option, script in pairwise(words[shell + 1 :])
            if re.fullmatch("-[a-z]*c[a-z]*", option)
        )
        if script := next(scripts, ""):
            self._read(script, line)
        else:
            self.commands.append(Command(words, line, self.allocation))
        self.allocation = before

    def _call(self, name: str, arguments: list[str]) -> None:
        """A function is out of the table while it runs, so that it cannot call itself."""
        body, outer = self._functions.pop(name), self._expander.variables["@"]
        self._expander.variables["@"] = tuple(arguments)
        self._hidden.append({"@": outer, _RETURNED: ()})
        self._run(body)
        self._functions[name] = body
        self._expander.variables |= self._hidden.pop()

    def _redirected(self, node: Node) -> str:
        body, *redirects = node.named_children
        # The parser takes the arguments after a redirection for more of its files.
        more = [x for each in redirects for x in each.children_by_field_name("destination")[1:]]
        result = self._command(body, more) if body.type == "command" else self._run(body)
        texts = {part.type: part for each in redirects for part in each.named_children}
        name = source_of(body.child_by_field_name("name"))
        if (script := texts.get("heredoc_body")) and name in ("sbatch", "cat", *_SHELLS):
            is_literal = not source_of(texts.get("heredoc_start")).isidentifier()
            text = source_of(script) if is_literal else self._expander.text(script)
            broken = len(self.broken_lines)
            if name == "sbatch":
                self.allocation = self.allocation.with_options(self._text_of(body))
            self._read(text, self._expander.line_of(node))
            if name == "cat":  # what it writes may be a script for later, or any other text
                del self.broken_lines[broken:]
        return result

    def _text_of(self, command: Node) -> str:
        return " ".join(map(self._expander.text, command.named_children))

    def _list(self, node: Node) -> str:
        left, right = node.named_children[0], node.named_children[-1]
        results, is_and = [self._run(left)], any(child.type == "&&" for child in node.children)
        goes_on = results[0] if is_and else negated(results[0])
        self._choose(goes_on, lambda: results.append(self._run(right)))
        return all_of(results) if is_and else any_of(results)

    def _if(self, nodes: list[Node]) -> None:
        """The nodes are a keyword, a condition, then, a body, and the later clauses."""
        own = [node for node in nodes if node.type not in _CLAUSES]
        clauses = [node for node in nodes if node.type in _CLAUSES]
        then = next((place for place, node in enumerate(own) if node.type == "then"), 0)
        rest = clauses and [*clauses[0].children, *clauses[1:]]
        otherwise = partial(self._if, rest) if rest else None
        self._choose(self._run_all(own[:then]), partial(self._run_all, own[then:]), otherwise)

    def _case(self, value: str, items: list[Node]) -> None:
        if not (items := [item for item in items if item.type == "case_item"]):
            return
        patterns, line = items[0].children_by_field_name("value"), self._expander.line_of(items[0])
        result = any_of([matches(value, self._expander.text(each), line) for each in patterns])
        body = [node for node in items[0].children if node not in patterns]
        self._choose(result, partial(self._run_all, body), partial(self._case, value, items[1:]))

    def _for(self, node: Node) -> None:
        expander, name = self._expander, source_of(node.child_by_field_name("variable"))
        values = node.children_by_field_name("value")
        self._loops += 1
        for word in [word for value in values for word in expander.words(value)]:
            result = TRUE if is_known(word) else unknown(expander.line_of(node), word)
            self._choose(result, partial(self._turn, name, word, node.children[-1]))
        self._end_loop()

    def _turn(self, name: str, word: str, body: Node) -> None:
        if self._expander.variables.get(_LEFT_LOOP) == ("continue",):
            del self._expander.variables[_LEFT_LOOP]
        if self._jump:
            self._after_jump(partial(self._turn, name, word, body))
        else:
            self._expander.variables[name] = (word,)
            self._run(body)

    def _end_loop(self) -> None:
        self._loops -= 1
        self._expander.variables.pop(_LEFT_LOOP, None)

    def _loop(self, node: Node) -> None:
        """Its body is read once at most, and whatever that changes is unknown."""
        result, keyword = TRUE, node.children[0].type
        if keyword != "for":
            result = self._run_all(node.children[:-1])
        if result != (TRUE if keyword == "until" else FALSE):
            mark = unknown(self._expander.line_of(node))
            self._loops += 1
            self._choose(mark, partial(self._run, node.children[-1]))
            self._end_loop()

    def _choose(self, result: str, yes: _Branch, no: _Branch | None = None) -> None:
        branches: list[_Branch | None] = [yes, no]
        if result in (TRUE, FALSE):
            branches = [yes if result == TRUE else no]
        before, outcomes = self._expander.variables, []
        for branch in branches:
            self._expander.variables = dict(before)
            if branch:
                branch()
            outcomes.append(self._expander.variables)
        names = dict.fromkeys(name for outcome in outcomes for name in outcome)
        self._expander.variables = {
            name: either([outcome.get(name, ()) for outcome in outcomes], result) for name in names
        }
