import polars as pl
import pytest

import evenhand as eh
from evenhand.data.demo import film_ratings
from evenhand.rooms import Credentials, Database, RoomService, requests


class Room:
    """One room of a service. A caller is a member's name, or "host"."""

    def __init__(self, service, created, names=()):
        self.service, self.id = service, created["id"]
        self.credentials = {
            role: Credentials(self.id, created[f"{role}_token"]) for role in ("host", "invite")
        }
        self.ids = {}
        for member in self.get_view()["members"]:
            self.register_member(member["name"], member["id"])
        for name in names:
            self.add_member(name)

    def register_member(self, name, member_id, token=None):
        self.ids[name] = member_id
        managed = self.credentials["host"]._replace(member_id=member_id)
        self.credentials[name] = Credentials(self.id, token) if token else managed

    def add_member(self, name, caller="invite", **fields):
        member = self.call_method(
            "add_member", caller, requests.MemberCreation(name=name, **fields)
        )
        self.register_member(name, member["id"], member["token"] if caller == "invite" else None)
        return member

    def call_method(self, method, caller, *arguments):
        return getattr(self.service, method)(self.credentials[caller], *arguments)

    def get_view(self, caller="host"):
        return self.call_method("get_view", caller)

    def get_listed_ids(self):
        return [item["id"] for item in self.get_view()["list"]["items"]]

    def get_balances(self):
        return {member["name"]: member["balance"] for member in self.get_view()["members"]}

    def update_ratings(self, caller, ratings, **fields):
        self.call_method(
            "update_ratings", caller, requests.RatingsUpdate(ratings=ratings, **fields)
        )

    def update_votes(self, caller, votes, **fields):
        self.call_method("update_votes", caller, requests.VotesUpdate(votes=votes, **fields))

    def update_settings(self, caller="host", **fields):
        self.call_method("update_settings", caller, requests.SettingsUpdate(**fields))

    def update_options(self, caller="host", **fields):
        self.call_method("update_options", caller, requests.OptionsUpdate(**fields))

    def update_veto(self, caller, **fields):
        self.call_method("update_veto", caller, requests.VetoUpdate(**fields))

    def update_member(self, caller, member, **fields):
        self.call_method("update_member", caller, self.ids[member], requests.MemberUpdate(**fields))

    def update_scores(self, caller, member, cells):
        body = requests.ScoresUpdate(scores={self.ids[member]: cells})
        self.call_method("update_scores", caller, body)

    def create_token(self, caller, role, **fields):
        body = requests.TokenRequest(role=role, **fields)
        return Credentials(self.id, self.call_method("create_token", caller, body)["token"])

    def record_session(self, item, round_number=None):
        body = requests.SessionCreation(item=item, round=round_number or self.get_view()["round"])
        self.call_method("record_session", "host", body)


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def create_database_url(request, tmp_path_factory):
    if request.param == "postgresql":
        return request.getfixturevalue("create_postgresql_database")
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database') / 'rooms.sqlite'}"


@pytest.fixture(scope="session")
def database_url(create_database_url):
    return create_database_url()


@pytest.fixture(scope="session")
def database(database_url):
    yield (database := Database(database_url))
    database.close()


@pytest.fixture(scope="session")
def film_model():
    """Films 0 to 119. The genre changes every 30, the year is 1900 + id, the length 60 + id."""
    ratings = film_ratings()
    titles = ratings["item"].unique().sort().to_list()
    catalog = pl.DataFrame({"item": range(len(titles)), "title": titles}).with_columns(
        title=pl.format("{} ({})", "title", pl.col("item") + 1900),
        genres=pl.Series(["Sci-Fi", "Mystery", "Comedy", "Western"]).gather(
            [index // 30 for index in range(len(titles))]
        ),
        runtime=pl.col("item") + 60,
    )
    ratings = ratings.with_columns(pl.col("item").replace_strict(titles, range(len(titles))))
    return eh.fit(ratings, items=catalog)


@pytest.fixture
def create_room(database):
    """Creates a room, or imports `document`, on a service with `model`."""

    def create(model=None, names=("Ann", "Ben"), document=None, is_operator=True):
        service = RoomService(database, lambda: model)
        if document is None:
            return Room(service, service.create_room(requests.RoomCreation()), names)
        return Room(service, service.import_room(document, is_operator=is_operator))

    return create


@pytest.fixture
def room(create_room, film_model):
    return create_room(film_model)


@pytest.fixture
def poll(create_room):
    room = create_room()
    room.update_options(add=["Pizza", "Sushi", "Liver"])
    return room
