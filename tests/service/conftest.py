import pytest

import evenhand as eh
from evenhand.data.demo import film_ratings


def fit_demo_model(model):
    ratings = film_ratings()
    films = ratings["item"].unique(maintain_order=True)
    catalog = films.to_frame("id").with_columns(
        title=films + " (1999)", genre=(films.str.len_chars() % 2).cast(str) + "ish"
    )
    return eh.fit(ratings, model, items=catalog)


@pytest.fixture(scope="session")
def recommender():
    return fit_demo_model("als:factors=8,sweeps=5")


@pytest.fixture(scope="session")
def auto_recommender():
    return fit_demo_model("auto")


@pytest.fixture(scope="session")
def auto_model_file(auto_recommender, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "auto.evenhand"
    auto_recommender.save(path)
    return path


@pytest.fixture(scope="session")
def model_file(recommender, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "films.evenhand"
    recommender.save(path)
    return path


@pytest.fixture(scope="session")
def server(serve, model_file):
    return serve(model_file).wait_until_warm()


@pytest.fixture(scope="session")
def client(server):
    return server.client
