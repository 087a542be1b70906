"""One ranked list for several people, fair to each."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evenhand import models as models
    from evenhand import rules as rules
    from evenhand.api.candidates import Candidates as Candidates
    from evenhand.api.recommender import Recommender as Recommender
    from evenhand.api.recommender import load as load
    from evenhand.api.selection import select as select
    from evenhand.api.selection import select_many as select_many
    from evenhand.api.training import fit as fit
    from evenhand.api.wrapping import wrap as wrap
    from evenhand.data.tables.decoding import use_encoding as use_encoding
    from evenhand.evaluation.real_groups.runner import evaluate_groups as evaluate_groups
    from evenhand.evaluation.runner import evaluate as evaluate
    from evenhand.evaluation.weights.learning import learn_weights as learn_weights
    from evenhand.guests import Guest as Guest
    from evenhand.guests import read_export as read_export
    from evenhand.guests import read_exports as read_exports
    from evenhand.ledger import Ledger as Ledger
    from evenhand.models.custom import OwnModel as OwnModel
    from evenhand.readers.ratings import Interactions as Interactions
    from evenhand.readers.ratings import read_interactions as read_interactions
    from evenhand.results.recommendation import Recommendation as Recommendation
    from evenhand.utils.errors import EvenhandError as EvenhandError

# Names load on first use, so that `evenhand --help` waits for neither numba nor polars.
_EXPORT_MODULES = {
    "Candidates": "api.candidates",
    "EvenhandError": "utils.errors",
    "Guest": "guests",
    "Interactions": "readers.ratings",
    "Ledger": "ledger",
    "OwnModel": "models.custom",
    "Recommendation": "results.recommendation",
    "Recommender": "api.recommender",
    "evaluate": "evaluation.runner",
    "evaluate_groups": "evaluation.real_groups.runner",
    "fit": "api.training",
    "learn_weights": "evaluation.weights.learning",
    "load": "api.recommender",
    "read_export": "guests",
    "read_exports": "guests",
    "read_interactions": "readers.ratings",
    "select": "api.selection",
    "select_many": "api.selection",
    "use_encoding": "data.tables.decoding",
    "wrap": "api.wrapping",
}
__all__ = [*_EXPORT_MODULES]


def __getattr__(name: str) -> Any:
    if name in ("rules", "models"):
        return importlib.import_module(f"evenhand.{name}")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("evenhand")
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'evenhand' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"evenhand.{_EXPORT_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "models", "rules"]
