"""The reader of scripts, against bash itself."""

import os
import subprocess

import pytest

from pipetui.base.errors import InputError
from pipetui.frameworks.shell.reader import ShellReader
from pipetui.frameworks.shell.unknowns import is_known, origin

SCRIPTS = [
    "A=1; f() { if [ $A = 1 ]; then return; fi; A=2; }; f; B=3; go $A $B",
    "A=1; f() { local A=2 B; B=3; C=$A; }; f; go $A ${B:-none} $C",
    "for n in 8 5 4; do if [ $((20 % n)) -eq 0 ]; then A=$n; break; fi; done; B=1; go $A $B $n",
    "for n in 1 2 3; do [ $n = 2 ] && continue; A+=$n; done; go $A",
    'A=1; B="x $A y"; C=\'$A\'; go $B "$B" $C ${A}0 a"b c"d "" \\* "q\\"r"',
    "A=${A:-4} B=${B-}; : ${C:=7}; go $A $B $C ${A:+yes} ${NONE:+no} ${1:-first} $# ${D:-$A$C}",
    'A=(a "b c"); A+=(d); A=("${A[@]}" e); go "${A[@]}" ${A[@]} ${A[1]} ${#A[@]} "${A[*]}" $A',
    'A=(\n --x 1 # why\n "--y 2"\n); E=(); A[1]=3; go ${A[@]} "${E[@]}" "${A[-1]}"',
    'O="--a 1"; O+=" --b 2"; O="$O \\\n --c $((2 * (3 + 4) ** 2 % 5))"; go $O',
    "N=3; go $((N * 8)) $(($N / 2)) $((-7 / 2)) $((N > 2 ? 5 : 6)) $((1 << N)) $(expr $N \\* 2)",
    "N=1; ((N += 2)); ((N++)); let M=N*2; if ((M >= 8 && N == 4)); then go $N $M; fi",
    'S=7B; if [ $S = 1B ]; then L=1; elif [[ "$S" == 7* ]]; then L=2; else L=3; fi; go $L',
    "A=1; if [ $A = 2 -o $A -lt 2 -a -n x ]; then go y; else go n; fi",
    'A=1; [[ $A != 1 || ( -z "$NONE" && $A -ge 1 ) ]] && B=y || B=n; ! test $A = 1 && B=z; go $B',
    'S=b; case "$S" in a) L=1;; b|c) L=2; M=3;; *) L=4;; esac; go $L $M',
    'for x in 1 2 3; do A+=(--k$x); done; f() { local B=$1; go "$@" $B ${A[@]}; }; f 8 "9 0"',
    'export A=1 B=2; declare -a C=(3 4); unset B; (A=5); go $A ${B:-none} "${C[@]}"',
    'C="go --a 1\n"; bash -c "cd .; $C"',
    "A=2; X='go --a $A'; eval $X",
    "A=2\nbash <<EOF\nB=3\ngo --a $A \\\n --b \\$B\nEOF\n",
    "A=2\nbash <<'EOF'\nA=3\ngo $A\nEOF\n",
    "X=1 go --a 1 2>&1 --b 2 | cat",
    'while [[ $# -gt 0 ]]; do A=9; shift; done; M=abc; go ${A:-1} ${M^^} "é $M ü"',
    'if [ -z "${TP}" ]; then TP=4; fi; if [ "$PP" == "" ]; then PP=2; fi; go $TP $PP',
    'A=1; B=2; go "$A $B" "${A}_$B" "--x=$A" --y="$B" "$A"\'$B\'',
    'O=" \\\n  --a 1 \\\n  --b ${B:-"x"} \\\n"; go $O',
    "go --layers [0]*3+[1]*5 --layout 'Et*3|(tt|)*2L' --lr 1.0e-4 --split 99,1,0 -1",
]


def words_of(script):
    return next(each.words[1:] for each in ShellReader(script).commands if each.words[0] == "go")


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_command_has_the_words_that_bash_gives_it(script, tmp_path):
    (tmp_path / "go").write_text("#!/bin/sh\nprintf '%s\\0' \"$@\"\n")
    (tmp_path / "go").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "LC_ALL": "C.UTF-8"}
    ran = subprocess.run(
        ["bash", "-c", script], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    assert words_of(script) == ran.stdout.split("\0")[:-1] != []


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("\nA=$(nproc)\nB=$((A * 2))\ngo $B", "line 2"),
        ("\n\ngo $((2 * GPUS))", "$GPUS on line 3"),
        ("A=1\nif [ -f x ]; then A=2; fi\ngo $A", "line 2"),
        ("A=1\n[ $MODE = big ] && A=2\ngo ${A:-3}", "$MODE on line 2"),
        ("A=1\ncase $1 in x) A=2;; esac\ngo $A", "$1 on line 2"),
        ("A=1\nwhile true; do A=$((A + 1)); done\ngo $A", "line 2"),
        ("A=1\nfor ((i = 0; i < 3; i++)); do A=2; done\ngo $A", "line 2"),
        ("A=1\nread A\ngo $A", "line 2"),
        ("A=1\nf() { [ -f x ] && return; A=2; }\nf; go $A", "line 2"),
        ("A=1\nfor n in 2 3; do A=$n; [ -f x ] && break; done\ngo $A", "line 2"),
        ("go $((1 / 0))", "line 1"),
        ("go $((9 ** 9 ** 9))", "line 1"),
    ],
)
def test_an_unknown_value_names_where_it_comes_from(script, cause):
    (word,) = words_of(script)
    assert cause in origin(word)


def test_what_unknown_branches_agree_on_is_known():
    words = words_of("A=(--a 1); if [ -f x ]; then B=2; A+=(--b 1); else B=2; fi; go $B ${A[@]}")
    assert list(map(is_known, words)) == [True, True, True, False, True]


@pytest.mark.parametrize(
    "script",
    [
        "A=x\n" + "A=$A$A\n" * 60,
        "for a in 1 2 3 4 5 6 7 8; do " * 12 + "x" + "; done" * 12,
        "X='eval $X'; eval $X",
        "A=$((" + "(" * 5000 + "1" + ")" * 5000 + "))",
    ],
    ids=["doubling", "loops", "eval", "nesting"],
)
def test_a_script_without_bounds_is_refused(script):
    with pytest.raises(InputError, match=r"too long|statements|nested"):
        ShellReader(script)
