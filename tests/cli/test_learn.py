from pathlib import Path

from pipetui.lessons.progress import Place, save_progress

SAMPLE = Path(__file__).parents[1] / "samples" / "lesson-v1.toml"


def test_a_pipe_gets_the_list_with_progress(cli):
    save_progress({"bubble": Place(2, frozenset({0, 1}))})
    lines = cli("learn").stdout.splitlines()
    assert lines[2].split()[:8] == ["2", "GPipe", "and", "the", "bubble", "2", "of", "5"]
    lessons = cli("learn", "--json").json["lessons"]
    assert [each["number"] for each in lessons] == list(range(1, 13))
    assert [each["steps_done"] for each in lessons[:3]] == [0, 2, 0]


def test_a_lesson_is_found_by_its_number_or_its_file(cli, tmp_path):
    assert [each["name"] for each in cli("learn", "3", "--json").json["lessons"]] == ["memory"]
    assert cli("learn", SAMPLE, "--json").json["lessons"][0]["steps"] == 6
    (broken := tmp_path / "broken.toml").write_text(SAMPLE.read_text().replace("{P}", "{Q}"))
    for name, words in ("0", "from 1 to 12"), (broken, "line 12"), ("no.toml", "Cannot read"):
        result = cli("learn", name)
        assert (result.returncode, words in result.stderr) == (2, True)
