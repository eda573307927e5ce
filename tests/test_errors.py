"""An error names what its reader would type: an argument in Python, and a flag in a command."""

import pytest

from secfedner import InputError, Plan


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("Add --epsilon, or --no-dp.", "Add `epsilon`, or `no_dp=True`."),
        ("Leave out --no-secure-agg.", "Leave out `secure_agg=False`."),
        ("Give --delta 1e-05.", "Give `delta=1e-05`."),
        ("Use --dp-unit subject or --from.", 'Use `dp_unit="subject"` or `initial_model`.'),
        ("Each --site is one --subject names.", "Each `sites` is one `subject` names."),
        ("Use --device cpu, or --card card.html.", 'Use `device="cpu"`, or `card="card.html"`.'),
        ("Run `coordinator amend --remove`.", "Run `coordinator amend --remove`."),
        ("`a` or --delta, or `b`.", "`a` or `delta`, or `b`."),
        ("a--b/--c.txt: no such file", "a--b/--c.txt: no such file"),
        (
            "Lower --epsilon, or run: secfedner ledger loosen x --epsilon-limit E",
            "Lower `epsilon`, or run: secfedner ledger loosen x --epsilon-limit E",
        ),
    ],
)
def test_a_flag_becomes_its_argument(written, in_python):
    assert str(InputError(written)) == in_python


def test_one_refusal_names_the_argument_in_python_and_the_flag_in_the_command(command):
    assert "Add --max-dropouts K" in command("run", "--simulate-dropout", 0.5)[2]
    with pytest.raises(InputError, match=r"^`simulate_dropout` needs .* Add `max_dropouts"):
        Plan(simulate_dropout=0.5)
