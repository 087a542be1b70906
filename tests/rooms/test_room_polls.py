from pathlib import Path

import pytest

import evenhand as eh
from evenhand.data.tables import Upload

FORM = Path(__file__).parents[2] / "examples" / "dinner-form.csv"


def test_opposed_members_take_turns_and_options_repeat(poll):
    winners = []
    for _ in range(4):
        poll.update_votes("Ann", {"Pizza": "yes", "Sushi": "fine", "Liver": "no"})
        poll.update_votes("Ben", {"Pizza": "fine", "Sushi": "yes", "Liver": "no"})
        winners.append(poll.get_view()["winner"]["id"])
        poll.record_session(winners[-1])
    assert winners == ["Pizza", "Sushi", "Pizza", "Sushi"]
    poll.update_settings(allows_repeats=False)
    assert poll.get_listed_ids() == ["Liver"]


def test_grid_is_private_and_removing_an_option_can_be_undone(poll):
    poll.update_scores("Ann", "Ann", {"Pizza": "30%", "Sushi": "4/5", "Liver": 0})
    poll.update_scores("Ben", "Ben", {"Sushi": "✓"})
    expected = {poll.ids["Ann"]: {"Pizza": 3, "Sushi": 8, "Liver": 0}}
    assert (poll.get_view("Ann")["scores"], poll.get_view()["scores"]) == (expected, {})
    assert poll.get_listed_ids() == ["Sushi", "Pizza", "Liver"]
    assert poll.get_view()["waiting_for"] == [poll.ids["Ben"]]
    poll.update_options(remove=["Sushi"])
    assert poll.get_listed_ids() == ["Pizza", "Liver"]
    poll.update_options("Ben", add=["SUSHI"])
    assert poll.get_view("Ann")["scores"] == expected
    poll.update_votes("Ben", {"Sushi": "no"})
    poll.update_veto("Ann", item="Liver")
    assert poll.get_listed_ids() == ["Pizza", "Sushi"]
    with pytest.raises(eh.EvenhandError, match="'tasty' is not a score"):
        poll.update_scores("Ann", "Ann", {"Pizza": "tasty"})


def test_form_gives_the_library_consensus_and_imports_once(create_room):
    room = create_room(names=())
    assert room.get_view()["winner"] is None
    for _ in range(2):
        summary = room.call_method("import_table", "host", Upload(FORM.read_bytes()))
    view = room.get_view()
    assert len(view["members"]) == summary["entry_count"]
    assert room.get_listed_ids() == eh.select(FORM, k=4, rule="consensus").items
    room.record_session(view["winner"]["id"])
    assert sum(room.get_balances().values()) == pytest.approx(0, abs=0.01)


def test_comparison_names_whom_averaging_leaves_out(poll):
    poll.add_member("Cy")
    poll.update_settings(k=1)
    for name, scores in {"Ann": (10, 6, 0), "Ben": (10, 6, 0), "Cy": (0, 6, 1)}.items():
        poll.update_scores(name, name, dict(zip(("Pizza", "Sushi", "Liver"), scores, strict=True)))
    comparison = poll.get_view()["comparison"]
    assert "Cy, who would get 0% of their own best list instead of 100%" in comparison["summary"]
    assert [comparison[key][0]["id"] for key in ("only_here", "only_average")] == ["Sushi", "Pizza"]
