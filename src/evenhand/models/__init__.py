"""Collaborative filtering models, which score items for users. Importing a module registers it."""

from evenhand.models.als import Als
from evenhand.models.auto import Auto
from evenhand.models.base import MODELS, Model, Scorer
from evenhand.models.ease import Ease
from evenhand.models.knn import Knn
from evenhand.models.popular import Popular

__all__ = ["MODELS", "Als", "Auto", "Ease", "Knn", "Model", "Popular", "Scorer"]
