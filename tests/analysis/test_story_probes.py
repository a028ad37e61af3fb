import pytest
from audit_fakes import LastSentence, clue_rows, row

from hf_diffnet.analysis.probes import probe_examples, run_probes
from hf_diffnet.errors import DataError


def stories(probes, key):
    return ["".join(one["story"]) for one in probes[key]]


def test_each_probe_changes_the_story_and_nothing_else():
    rows = [row("abc", id="first"), row("xyz", label=1, id="second")]
    probes = probe_examples(rows, seed=0)
    assert {key: stories(probes, key) for key in probes if key != "shuffled"} == {
        "full": ["abc", "xyz"],
        "without_sentence_1": ["bc", "yz"],
        "without_sentence_2": ["ac", "xz"],
        "without_sentence_3": ["ab", "xy"],
        "no_story": ["", ""],
        "reversed": ["cba", "zyx"],
        "other_story": ["xyz", "abc"],
    }
    for changed in probes.values():
        assert [{**one, "story": None} for one in changed] == [{**one, "story": None} for one in rows]


def test_a_shuffle_is_never_the_original_order_and_follows_the_seed():
    rows = [row("abc")] * 50 + [row("aa")]
    shuffled = stories(probe_examples(rows, seed=1), "shuffled")
    assert set(shuffled) == {"acb", "bac", "bca", "cab", "cba", "aa"}
    assert shuffled == stories(probe_examples(rows, seed=1), "shuffled")
    assert shuffled != stories(probe_examples(rows, seed=2), "shuffled")


def test_another_story_is_never_a_copy_of_the_rows_own():
    assert stories(probe_examples([row("ab"), row("AB"), row("cd")]), "other_story")[:2] == ["cd", "cd"]
    assert "other_story" not in probe_examples([row("ab"), row("AB")])


def test_stories_of_any_length_have_a_bounded_number_of_probes():
    probes = probe_examples([row("abcdefghijklmnop"), row("xy"), row("")])
    assert stories(probes, "without_sentence_3") == ["abdefghijklmnop", "xy", ""]
    assert stories(probes, "without_last_sentence") == ["abcdefghijklmno", "x", ""]
    assert sum(key.startswith("without_sentence_") for key in probes) == 10


def test_a_story_in_one_string_is_split_into_sentences():
    probes = probe_examples([row(["Dr. Lee ran. She fell."])])
    assert probes["full"][0]["story"] == ["Dr. Lee ran. She fell."]
    assert probes["reversed"][0]["story"] == ["She fell.", "Dr. Lee ran."]


def test_a_system_that_reads_one_sentence_loses_only_when_that_one_goes():
    probes = run_probes(LastSentence(), clue_rows(30))
    del probes["shuffled"]
    assert probes.pop("full")["accuracy"] == 1
    lost = (0.5, -0.5, "worse")
    assert {key: (p["accuracy"], p["change"]["difference"], p["change"]["verdict"]) for key, p in probes.items()} == {
        "without_sentence_1": (1, 0, "inconclusive"),
        "without_sentence_2": (1, 0, "inconclusive"),
        **dict.fromkeys(["without_sentence_3", "no_story", "reversed", "other_story"], lost),
    }


def test_a_probe_counts_the_rows_that_it_changed():
    probes = run_probes(LastSentence(), [*clue_rows(4), row(["Say.", "Yes."])])
    assert (probes["without_sentence_3"]["rows_changed"], probes["without_sentence_3"]["accuracy"]) == (4, 3 / 5)


def test_probes_need_answers():
    with pytest.raises(DataError, match="'open' has no answer"):
        run_probes(LastSentence(), [row("ab", label=-1, id="open")])
