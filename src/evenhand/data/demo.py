"""Synthetic ratings of fictional films."""

import itertools

import numpy as np
import polars as pl

# Each title is one prefix followed by one suffix.
_TITLE_PARTS_BY_GENRE = {
    "space operas": (
        ["Signal from", "Last Shuttle to", "The Moons of", "Adrift near", "The Siege of", "Beyond"],
        ["Kelvara", "Outpost Oryx", "Tessel Prime", "the Ninth Relay", "Vantor Deep"],
    ),
    "mysteries": (
        ["A Death at", "The Key to", "Fog over", "No Alibi at", "The Lodger of", "Midnight at"],
        ["Harrowmere", "Quillon Hall", "Pell Wharf", "Sallow Abbey", "Dunmarrow"],
    ),
    "comedies": (
        ["My Uncle's", "The Accidental", "One More", "Nobody's", "The Borrowed", "A Very Small"],
        ["Llama Farm", "Tuba Contest", "Pickle Empire", "Goat Wedding", "Yodel School"],
    ),
    "westerns": (
        ["Dust over", "The Road to", "Six Riders from", "Sundown at", "The Law of", "Rain for"],
        ["Tallow Gulch", "Cinder Mesa", "Fort Brannoc", "Mule Ear Pass", "Tin Cup Flats"],
    ),
}
FAVORITE_GENRES = dict.fromkeys(["Ann", "Ben", "Cy"], "space operas") | {"Dee": "westerns"}
_USER_COUNT = 600


def film_ratings(seed: int = 0) -> pl.DataFrame:
    """Generate ratings in which each user rates one genre more often, and higher.

    Args:
        seed: Seed of the random number generator.

    Returns:
        A frame with the columns `user`, `item` and `rating` (1 to 5).
    """
    rng = np.random.default_rng(seed)
    genres = list(_TITLE_PARTS_BY_GENRE)
    films = [
        (genre, " ".join(parts))
        for genre, title_parts in enumerate(_TITLE_PARTS_BY_GENRE.values())
        for parts in itertools.product(*title_parts)
    ]
    users = [*FAVORITE_GENRES]
    users += [f"viewer {index}" for index in range(len(users), _USER_COUNT)]
    favorites = rng.integers(len(genres), size=_USER_COUNT)
    favorites[: len(FAVORITE_GENRES)] = [genres.index(genre) for genre in FAVORITE_GENRES.values()]

    is_favorite = favorites[:, None] == np.array([genre for genre, _ in films])
    quality = rng.normal(0, 0.4, len(films))
    ratings = np.where(is_favorite, 4.3, 2.2) + quality + rng.normal(0, 0.5, is_favorite.shape)
    rows, columns = np.nonzero(rng.random(is_favorite.shape) < np.where(is_favorite, 0.35, 0.08))
    return pl.DataFrame(
        {
            "user": [users[row] for row in rows],
            "item": [films[column][1] for column in columns],
            "rating": ratings[rows, columns].round().clip(1, 5),
        }
    )
