"""Matching exports to a catalogue: recall, false matches and speed."""

import re

import numpy as np
import polars as pl
from timing import Measurement, get_data_directory, print_measurements, time_call, time_interleaved

from evenhand.catalog.loading import read_catalog
from evenhand.catalog.lookup import ItemLookup
from evenhand.data.ids import IdMap
from evenhand.data.interaction_matrix import RatingScale
from evenhand.guests.matching import match_export
from evenhand.readers.exports.loading import read_export

RATING_SCALE = RatingScale("ratings", 0.5, 5, 4)


def to_export_title(title):
    """('The Matrix', 1999) from 'Matrix, The (a.k.a. ...) (1999)'."""
    year = re.search(r"\((\d{4})\)\s*$", title)
    name = re.sub(r"(?<=.) ?\(.*$", "", title).strip()
    name = re.sub(r"^(.*), (The|An?|Les?|La|L'|Il|El|Der|Die|Das)$", r"\2 \1", name)
    return name.replace("L' ", "L'"), year and int(year[1])


def build_letterboxd_export(titles):
    rows = pl.DataFrame(list(map(to_export_title, titles)), ["Name", "Year"], orient="row")
    return rows.with_columns(**{"Letterboxd URI": None, "Rating": 4}).write_csv().encode()


def build_lookup(catalog):
    return ItemLookup(IdMap(catalog["id"]), catalog)


def match_titles(queries, catalog):
    """Return each query's true id and title, with those that its title and year match."""
    indices = (
        build_lookup(catalog)
        .match_rows(read_export(build_letterboxd_export(queries["title"])).rows)
        .indices
    )
    found = catalog.select(pl.col("id", "title").gather(pl.Series(indices).replace(-1, None)))
    return queries.select("id", "title", found=found["id"], found_title=found["title"])


def print_accuracy():
    """ml-1m has the ids of ml-latest-small, with titles and years as written 15 years before."""
    latest = read_catalog(get_data_directory() / "ml-latest-small" / "movies.csv")
    older = read_catalog(get_data_directory() / "ml-1m" / "movies.dat")
    cases = {
        "Its own titles": (latest, latest),
        "ml-1m's titles": (older, latest),
        "Its own titles, with half of the films absent": (latest, latest.gather_every(2)),
    }
    print("| Queries against ml-latest-small | Matched by id | Matched by title | False matches |")
    print("|---|---|---|---|")
    for name, (queries, catalog) in cases.items():
        result = match_titles(queries, catalog)
        id_match_count = result["id"].is_in(catalog["id"].implode()).sum()
        correct_count = (result["id"] == result["found"]).sum()
        false_matches = result.filter(pl.col("id") != pl.col("found"))
        recall = correct_count / id_match_count
        print(f"| {name} | {id_match_count:,} | {recall:.1%} | {len(false_matches)} |")
        for row in false_matches.iter_rows():
            print("|  false match: {} {} | matched to {} {} | | |".format(*row))


def generate_titles(count):
    """Words of real titles in new orders, with articles and other titles as MovieLens has them."""
    source_titles = read_catalog(get_data_directory() / "ml-latest-small" / "movies.csv")["title"]
    words = np.array(re.findall(r"[^\W\d]+", " ".join(source_titles)))
    rng = np.random.default_rng(0)
    samples, sizes = rng.choice(words, (count, 6)).tolist(), rng.integers(2, 5, count)
    return [
        f"{' '.join(title_words[:size])}{', The' * (index % 5 == 0)}"
        f"{f' ({title_words[4]} {title_words[5]})' * (index % 7 == 0)} ({1930 + index % 95})"
        for index, (title_words, size) in enumerate(zip(samples, sizes, strict=True))
    ]


def run_benchmarks():
    for size in (100_000, 1_000_000):
        # Half of the export's titles are not in the catalogue.
        titles = generate_titles(size + size // 20)
        catalog = pl.DataFrame({"id": range(size), "title": titles[:size]}).cast(pl.String)
        export, lookup, matches = (
            build_letterboxd_export(titles[-size // 10 :]),
            build_lookup(catalog),
            [],
        )

        def read_and_match(export=export, lookup=lookup, matches=matches):
            matches.append(match_export(read_export(export), lookup, RATING_SCALE))

        name = f"{size // 10:,} rows against {size:,} titles"
        yield Measurement(
            f"Read and match {name}", time_call(read_and_match), note="with building the index"
        )
        yield Measurement("The same, with a warm index", time_call(read_and_match))
        yield Measurement("Suggest for the half that is unmatched", time_call(matches[0].to_dict))
        (seconds,) = time_interleaved(
            lambda lookup=lookup: lookup.search_titles("godfathr par", 10), rounds=3
        )
        yield Measurement(f"Search {size:,} titles", seconds)


if __name__ == "__main__":
    print_accuracy()
    print()
    print_measurements(run_benchmarks())
