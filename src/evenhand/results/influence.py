"""A group's influence estimate, with its members' ids."""

from typing import Any, NamedTuple

import polars as pl

from evenhand.data.ids import Id, IdMap
from evenhand.models.influence import INTERVAL_LEVEL, MIN_CHOICE_COUNT, Influence, InfluenceUse
from evenhand.utils.errors import format_count, format_list, format_value


class InfluenceReport(NamedTuple):
    """Whose taste a group's choices followed."""

    members: IdMap
    posterior: Influence
    use: InfluenceUse | None = None  # how a list used the estimate

    @property
    def leader(self) -> Id | None:
        """The member who very probably has the largest share, if any."""
        index = self.posterior.find_leader()
        return None if index is None else self.members.ids[index]

    def format_summary(self) -> str:
        """State whether any member leads, and what limits the estimate."""
        posterior, ids = self.posterior, self.members.ids
        choices = format_count(posterior.choice_count, "distinct choice")
        if posterior.choice_count < MIN_CHOICE_COUNT:
            return f"Too few choices to tell who leads: {choices}, of {MIN_CHOICE_COUNT} required."
        if posterior.has_history.sum() < 2:
            return "Who leads is unknown: it takes 2 members with a history beyond the choices."
        if (index := posterior.find_leader()) is None:
            sentences = [f"No member clearly leads, on {choices}."]
        else:
            sentences = [
                f"{format_value(ids[index])} leads, with {posterior.low[index]:.0%} to "
                f"{posterior.high[index]:.0%} of the influence, on {choices}."
            ]
        if posterior.is_mostly_background:
            sentences.append("Most choices follow no member's taste.")
        if unknown := [ids[row] for row in (~posterior.has_history).nonzero()[0].tolist()]:
            sentences.append(f"No history shows the taste of {format_list(unknown)}.")
        return " ".join(sentences)

    def to_frame(self) -> pl.DataFrame:
        """Return rows of member, influence, low, high, p_leader and is_leader."""
        posterior, leader = self.posterior, self.posterior.find_leader()
        return pl.DataFrame(
            {
                "member": self.members.series,
                "influence": posterior.mean,
                "low": posterior.low,
                "high": posterior.high,
                "p_leader": posterior.lead_probabilities,
                "is_leader": [row == leader for row in range(len(self.members))],
            }
        )

    def to_dict(self) -> dict[str, Any]:
        """Convert the estimate to JSON values."""
        rows = zip(self.members.ids, self.to_frame().to_dicts(), strict=True)
        return {
            "use": self.use,
            "summary": self.format_summary(),
            "leader": self.leader,
            "choice_count": self.posterior.choice_count,
            "background": self.posterior.background,
            "interval_level": INTERVAL_LEVEL,
            "members": [row | {"member": member} for member, row in rows],
        }
