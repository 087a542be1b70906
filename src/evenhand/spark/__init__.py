"""Distributed recommendation on Spark, from a DataFrame of groups to a DataFrame of lists."""

from evenhand.utils.errors import EvenhandError

try:
    from evenhand.spark.candidates import Candidates
    from evenhand.spark.factors import Factors
    from evenhand.spark.lists import recommend_many, rejects
except ModuleNotFoundError as error:
    raise EvenhandError(
        f"evenhand.spark needs {error.name}. In the clone, run: pip install '.[spark]'"
    ) from error

__all__ = ["Candidates", "Factors", "recommend_many", "rejects"]
