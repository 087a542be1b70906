import zipfile

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.data.interaction_matrix import RatingScale
from evenhand.readers.ratings import read_interactions
from evenhand.utils.errors import EvenhandError


def get_entries(interactions):
    rows = interactions.matrix
    pairs = zip(
        interactions.users.get_ids(rows.row_indices),
        interactions.items.get_ids(rows.indices),
        strict=True,
    )
    return dict(zip(pairs, rows.values.tolist(), strict=True))


def read_values(values, name="rating", **options):
    frame = pl.DataFrame({"user": 1, "item": range(len(values)), name: list(map(float, values))})
    return read_interactions(frame, **options)


@pytest.mark.parametrize(
    "text",
    [
        "userId,movieId,rating\n1,007,4.5\n2,7,1\n",
        "Stars;Title;Movie ID;User\n4,5;A;007;1\n1;B;7;2\n",
        "1::007::4.5::0\n2::7::1::0\n",
        "1 007 4.5\n2 7 1\n",
        "1;007;4,5\n2;7;1\n",
        "user_id:token\titem_id:token\trating:float\n1\t007\t4.5\n2\t7\t1\n",
        ",user,item,rating\n0,1.0,007,4.5\n1,2.0,7,1.0\n",
    ],
)
def test_common_layouts_give_equal_entries(saved, text):
    interactions = read_interactions(saved(text))
    assert get_entries(interactions) == {("1", "007"): 4.5, ("2", "7"): 1}
    assert (interactions.scale, interactions.times, interactions.notes) == (
        RatingScale("ratings", 1, 4.5, 4, 2),
        None,
        (),
    )


FRAME = pl.DataFrame({"user": [10, 9], "item": ["b", "a"], "rating": [5, 2]})


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.lazy(),
        FRAME.to_arrow(),
        FRAME.cast({"user": pl.UInt8, "item": pl.Categorical}),
        FRAME.to_pandas(),
        FRAME.to_pandas().astype({"user": float, "item": "category", "rating": "Int64"}),
        FRAME.to_pandas().set_index(["user", "item"]),
        pd.DataFrame(FRAME.rows()),
    ],
)
def test_frames_keep_integer_ids(frame):
    interactions = read_interactions(frame)
    assert interactions.users.ids == [9, 10]
    assert get_entries(interactions) == {(10, "b"): 5, (9, "a"): 2}


def test_ids_match_by_text_and_sort_as_numbers():
    interactions = read_interactions(
        pd.DataFrame({"user": ["b", 10, "7", 7, "007", "a"], "item": 1})
    )
    assert interactions.users.ids == ["007", "7", "10", "a", "b"]
    assert get_entries(interactions)["7", 1] == 2


ROW = st.tuples(st.integers(0, 3), st.integers(8, 11), st.integers(1, 5), st.integers(0, 3))


@given(st.lists(ROW, min_size=1, max_size=30), st.sampled_from(["rating", "plays"]))
def test_duplicates_match_reference_implementation(rows, name):
    values, times = {}, {}
    for user, item, value, time in sorted(rows, key=lambda row: row[3]):
        values[user, item] = value + (values.get((user, item), 0) if name == "plays" else 0)
        times[user, item] = time
    interactions = read_interactions(
        pl.DataFrame(rows, ["user", "item", name, "time"], orient="row")
    )
    assert list(get_entries(interactions).items()) == sorted(values.items())
    if len({row[3] for row in rows}) > 1:
        assert interactions.times.tolist() == [times[pair] for pair in sorted(times)]
    duplicate_count = len(rows) - len(values)
    assert [f" {duplicate_count} repeated" in note for note in interactions.notes] == [True] * bool(
        duplicate_count
    )


@pytest.mark.parametrize(
    ("values", "liked"),
    [
        *[([1, 5], 4), ([0.5, 5], 4), ([3, 5], 4), ([0, 1], 1), ([1, 10], 8), ([2, 9], 8)],
        *[([-10, 10], 5), ([-1, 1], 1), ([1, 7], 6), ([0, 100], 75), ([-5, -1], -2), ([1], 1)],
    ],
)
def test_like_threshold_is_top_quarter_of_scale(values, liked):
    scale = read_values(values).scale
    assert scale == RatingScale("ratings", min(values), max(values), liked, scale.disliked)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("a,x\nb,y\n", "plays"),
        ("1,2,1\n2,2,1\n", "plays"),
        ("1,2,964982703\n2,2,964982704\n", "plays"),
        ("1,2,3\n2,2,4000\n", "plays"),
        ("".join(f"{user},2,{1 if user else 6}\n" for user in range(30)), "plays"),
        ("1,2,3\n2,2,5\n", "ratings"),
        ("user,item,weight\n1,2,3\n", "plays"),
        ("user,item,score\n1,2,30\n1,3,95\n", "ratings"),
    ],
)
def test_kind_is_inferred(saved, text, kind):
    assert read_interactions(saved(text)).scale.kind == kind


def test_options_override_columns_and_kind(saved):
    path = saved("wann,was,wer,note\n2,x,a,3\n1,x,a,5\n")
    interactions = read_interactions(path, user="wer", item="Was", value=4, time="wann")
    assert get_entries(interactions) == {("a", "x"): 3}
    interactions = read_interactions(path, user="wer", item="was", value="note", kind="plays")
    assert get_entries(interactions) == {("a", "x"): 8}
    assert get_entries(read_interactions(saved("x,a,2\n"), user=2)) == {("a", "x"): 2}


def test_parsed_interactions_accept_only_thresholds():
    interactions = read_values([1, 5])
    assert read_interactions(interactions) is interactions
    assert read_interactions(interactions, liked=3).scale.liked == 3
    for options in ({"kind": "plays"}, {"user": "a"}, {"liked": 6}, {"liked": float("nan")}):
        with pytest.raises(EvenhandError, match="liked="):
            read_interactions(interactions, **options)


@pytest.mark.parametrize(
    ("text", "count", "note"),
    [
        ("user,item,rating\na,x,5\nb,x,NA\nc,x,\n", 1, "Skipped 2 rows with no rating"),
        ("user,item,plays\na,x,5\nb,x,0\n", 1, "Skipped 1 row with no plays"),
        ("user,item,rating,date\na,x,5,soon\n", 1, "The times are not used"),
        ("user,item,rating,time\na,x,5,1\nb,x,5,2\nc,x,1,\n", 3, "1 row with no time"),
        ("ann\nben,x,5\nben,y,4\n", 2, "Skipped 'ann'"),
        ("kunde,ware\nann,x\n", 2, "If it is a header"),
    ],
)
def test_dropped_rows_and_assumptions_get_notes(saved, text, count, note):
    interactions = read_interactions(saved(text))
    assert len(get_entries(interactions)) == count
    assert note in " ".join(interactions.notes)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("wer,item,rating\na,x,5\n", {}, r"--user-column \(user=\).*'wer'"),
        ("user,item,note\na,x,5\n", {}, r"--value-column \(value=\)"),
        ("user,item\na,x\n", {"kind": "ratings"}, "--value-column"),
        ("user,item\na,x\n", {"kind": "stars"}, "Unknown kind"),
        ("user,item,rating\na,x,5\n", {"value": "ratin"}, "Did you mean 'rating'"),
        ("user,item,rating\na,x,5\n", {"user": 1, "item": 1}, "one column"),
        ("user,item,rating,Rating\na,x,5,4\n", {}, "more than once"),
        ("user,item,rating\na,x,5\n,y,4\n", {}, "line 3, column 'user': the id is blank"),
        ("user,item,rating\na,x,\n", {}, "holds no ratings"),
        ("user,item,rating\na,x,1e300\n", {}, "line 2.*too large"),
        ("user,item,plays\na,x,-1\n", {}, "line 2.*--kind ratings"),
        ("user,item,rating,date\na,x,5,soon\na,x,4,later\n", {}, "'soon' is not a date"),
    ],
)
def test_invalid_interactions_raise_error(saved, text, options, message):
    with pytest.raises(EvenhandError, match=message):
        read_interactions(saved(text), **options)


def test_archive_resolves_to_ratings_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "ml.zip", "w") as archive:
        archive.writestr("ml/movies.dat", "2::Up::Comedy\n")
        archive.writestr("ml/ratings.dat", "1::2::5::0\n1::3::4::0\n")
    assert get_entries(read_interactions(tmp_path / "ml.zip")) == {("1", "2"): 5, ("1", "3"): 4}


@pytest.mark.parametrize(
    ("file", "separator", "header_row_count", "scale"),
    [
        ("ml-1m/ratings.dat", "::", 0, RatingScale("ratings", 1, 5, 4, 2)),
        ("ml-100k/u.data", "\t", 0, RatingScale("ratings", 1, 5, 4, 2)),
        ("ml-latest-small/ratings.csv", ",", 1, RatingScale("ratings", 0.5, 5, 4, 2)),
        ("lastfm-2k/user_artists.dat", "\t", 1, RatingScale("plays", 1, 352_698, 1)),
    ],
)
def test_public_data_reads_exactly(data, file, separator, header_row_count, scale):
    rows = (
        line.split(separator) for line in (data / file).read_text().splitlines()[header_row_count:]
    )
    interactions = read_interactions(data / file)
    assert get_entries(interactions) == {(row[0], row[1]): float(row[2]) for row in rows}
    assert (interactions.scale, interactions.notes) == (scale, ())


@pytest.mark.parametrize(
    ("positive", "negative"),
    [("like", "Dislike"), ("True", "False"), ("5/5", "1/5"), ("5 stars", "1 star")],
)
def test_text_ratings_are_not_read_as_plays(saved, positive, negative):
    path = saved(f"user,item,feedback\nann,x,{positive}\nben,y,{negative}\n")
    with pytest.raises(EvenhandError, match="--value-column.*'feedback'"):
        read_interactions(path)
    assert read_interactions(path, kind="plays").matrix.values.tolist() == [1, 1]


@pytest.mark.parametrize("similar_id", ["07", "+7", "-0", "7.0", "9223372036854775808"])
def test_non_canonical_numeric_id_keeps_text(similar_id):
    interactions = read_interactions(
        pd.DataFrame({"user": ["10", "7", similar_id, "0"], "item": [1, 2, 3, 4]})
    )
    assert sorted(interactions.users.ids) == sorted(["10", "7", similar_id, "0"])
    assert interactions.items.get_ids(
        interactions.matrix.select_rows(interactions.users.find_indices([similar_id])).indices
    ) == [3]


@pytest.mark.parametrize("last_row", ["Total,6,11", "TOTAL,,11", ",Sum,11\nAverage,,3.67"])
def test_totals_row_does_not_affect_scale(saved, last_row):
    interactions = read_interactions(
        saved(f"user,item,rating\nann,1,5\nann,2,2\nben,3,4\n{last_row}\n")
    )
    assert get_entries(interactions) == {("ann", "1"): 5, ("ann", "2"): 2, ("ben", "3"): 4}
    assert interactions.scale == RatingScale("ratings", 2, 5, 4, 2)
    assert "sums up the rest" in interactions.notes[0]


@pytest.mark.parametrize("last_row", ["ben,Mean,3", "7,Mean,3", "Total,1,5"])
def test_data_row_named_like_total_is_kept(saved, last_row):
    interactions = read_interactions(saved(f"user,item,rating\nann,Up,2\nann,Heat,4\n{last_row}\n"))
    assert len(get_entries(interactions)) == 3
