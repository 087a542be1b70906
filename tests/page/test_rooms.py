"""Browser tests. They are one module, so that they share one browser."""

import json
import re
from pathlib import Path

import polars as pl
import pytest
from page.page_object import LAPTOP, PageObject
from playwright.sync_api import expect

import evenhand as eh

pytestmark = pytest.mark.xdist_group("page")

STORED = Path(__file__).parents[1] / "stored" / "page"
EXPECTED = json.loads((STORED / "expected.json").read_bytes())
MARKUP = "<img src=x onerror=alert(1)>"
MAX_TAP_COUNT = 15


def test_newcomer_reaches_personal_shortlist_within_tap_limit(
    open_profile, create_room, model_server
):
    ann = open_profile(create_room(model_server)[1])
    ann.get_field("Your name").wait_for()
    ann.check_accessibility()
    assert "invite" not in ann.page.url
    ann.join_room("Ann")
    rows = ann.page.locator(".questions li")
    expect(rows).to_have_count(12)
    rated_titles = rows.locator("> span").all_text_contents()
    for row, title in zip(rows.all(), rated_titles, strict=True):
        is_comedy = re.match(r"Film \d?[02468] |Harbour \(1961", title)
        ann.tap("5 of 5 stars" if is_comedy else "1 of 5 stars", row)
    expect(ann.page.locator(".next-step")).to_contain_text("12 rated")
    ann.check_accessibility()
    ann.tap("See our shortlist")
    assert ann.tap_count <= MAX_TAP_COUNT
    expect(ann.cards).to_contain_text(["Comedy"] * 5)
    assert not set(ann.titles.all_text_contents()) & set(rated_titles)
    ann.check_accessibility()


def test_members_vote_record_and_share_from_separate_devices(open_profile, model_server):
    ann = open_profile(model_server.url, LAPTOP, color_scheme="dark")
    ann.tap("Start a film night")
    ann.join_room("Ann").open_tab("Shortlist")
    ben = open_profile(ann.read_link("Invite"))
    ben.get_field("Your name").fill("ann")
    ben.tap("Join")
    expect(ben.page.get_by_role("alert")).to_contain_text(re.compile("ann", re.IGNORECASE))
    ben.join_room(MARKUP).open_tab("Shortlist")
    expect(ann.progress).to_have_text(f"Waiting for you and {MARKUP}.")

    expect(ben.titles).to_have_count(5)
    titles = ben.titles.all_text_contents()
    ben.get_button("No", ben.get_card(titles[0])).dblclick()
    expect(ann.get_card(titles[0])).to_have_count(0)
    expect(ben.titles).to_have_text([re.compile(f"^(?!{re.escape(titles[0])})"), *titles[1:]])
    ben.tap("Add a title")
    ben.get_field("Title").fill("Home Video (2026)")
    ben.tap("Add “Home Video (2026)” as typed")
    for member in (ann, ben):
        expect(member.titles).to_have_count(6)
        for title in member.titles.all_text_contents():
            member.cast_vote(title, "Yes" if title == titles[2] else "Fine")
    expect(ann.progress).to_have_text(f"Everyone has voted. It's {titles[2]}.")
    ann.check_accessibility()
    assert ann.page.locator("main img").count() == 0

    ben.tap("Share")
    expect(ben.dialog.get_by_role("textbox", name="Text")).to_have_value(
        re.compile(re.escape(titles[2]))
    )
    viewer = open_profile(ben.dialog.get_by_role("textbox", name="Link").input_value())
    ben.page.go_back()
    ben.wait_for_closed_dialog()
    expect(viewer.winner).to_have_text(titles[2])
    expect(viewer.page.get_by_role("button")).to_have_count(0)

    ben.page.context.set_offline(True)
    for member in (ben, ann):
        member.tap("We chose this")
    expect(ann.sessions).to_have_text([titles[2]])
    expect(viewer.sessions).to_have_text([titles[2]])
    ben.page.context.set_offline(False)
    ben.tap("4 of 5 stars")
    ben.check_accessibility()
    ben.open_tab("My taste")
    expect(ben.page.locator(".ratings li")).to_have_text([titles[2]])
    expect(ann.sessions).to_have_text([titles[2]])
    ann.tap(f"Undo {titles[2]}")
    ann.tap("Undo it")
    expect(ann.sessions).to_have_count(0)


def test_import_keeps_unmatched_entries_and_removal_is_undoable(
    open_profile, create_room, model_server
):
    ann = open_profile(create_room(model_server)[1]).join_room("Ann")
    export = "Name,Year,Rating\nFilm 1,1951,4.5\nFilm 2,1952,2\nHarbour,,5\nUnheard Of,2025,3\n"
    ann.upload_file("Import from Letterboxd or IMDb", export, "ratings.csv")
    summary = ann.page.locator(".import-summary")
    expect(summary).to_have_text("You now have 2 ratings, 1 to check, 1 not found.")
    ann.tap("Harbour (1995)")
    expect(summary).to_have_text("You now have 3 ratings, 1 not found.")
    ann.page.reload()
    expect(ann.page.locator(".unknown")).to_contain_text("Unheard Of")
    expect(ann.page.get_by_text("The films we know go up to 2006.")).to_be_visible()
    rows = ann.page.locator(".ratings li")
    half_star = ann.get_button("5 of 5 stars", rows.filter(has_text="Film 1 "))
    expect(half_star).to_have_css("--fill", "50%")

    rows.first.get_by_role("button", name="Remove").dblclick(delay=80)
    expect(rows).to_have_count(2)
    ann.tap("Undo")
    expect(rows).to_have_count(3)

    ann.get_field("Search for a favourite").fill("onerror")
    ann.open_tab("People")
    ann.open_tab("My taste")
    expect(ann.get_field("Search for a favourite")).to_have_value("onerror")
    expect(ann.page.locator(".search-results li")).to_have_text([f"{MARKUP} (1990)"])


def test_filters_vetoes_and_pool_restrict_shortlist(open_profile, create_room, model_server):
    ann = open_profile(create_room(model_server)[1]).join_room("Ann")
    ann.open_tab("Shortlist")
    ann.tap("Filters")
    ann.upload_file("Choose a list", "\n".join(f"Film {n} ({1950 + n})" for n in range(8)), "a.txt")
    expect(ann.dialog).to_contain_text("a.txt: 8 titles")
    ann.get_select("Veto a genre").select_option(label="Horror")
    ann.get_field("Veto a film").fill("Film 4")
    ann.tap("Veto Film 4 (1954)")
    expect(ann.page.locator(".vetoes small")).to_have_text(["Vetoed by Ann"] * 2)
    ann.check_accessibility()
    ann.get_field("From year").fill("1953")
    ann.close_dialog()
    expect(ann.titles).to_have_text(["Film 6 (1956)"])
    expect(ann.page.locator("main")).not_to_contain_text("!=")


def test_host_manages_members_and_room(open_profile, create_room, model_server):
    host_link, invitation_link = create_room(model_server)
    ann = open_profile(host_link).join_room("Ann")
    ben = open_profile(invitation_link).join_room("Ben")
    ann.open_tab("People")
    ann.get_field("Their name").fill("Cy")
    ann.tap("Add")
    ann.tap("Ben is away")
    ann.tap("Edit Cy")
    ann.get_select("How much say").select_option(label="Double")
    ann.get_field("Name").fill("BEN")
    ann.tap("Rename")
    expect(ann.dialog.get_by_role("alert")).to_be_visible()
    ann.get_field("Name").fill("Cyd")
    ann.tap("Rename")
    ben.open_tab("People")
    expect(ben.page.locator(".members li")).to_contain_text(["Ann", "Away", "CydDouble say"])
    ann.wait_for_closed_dialog()
    ann.check_accessibility()

    ann.get_select("Answering for").select_option(label="Cyd")
    ann.open_tab("My taste")
    ann.tap("5 of 5 stars", ann.page.locator(".questions li").first)
    expect(ann.page.locator(".next-step")).to_contain_text("1 rated")
    ann.get_select("Answering for").select_option(label="Ann")
    expect(ann.page.locator(".next-step")).to_contain_text("0 rated")

    ann.open_tab("People")
    ann.tap("Edit Ann")
    ann.dialog.locator("summary").click()
    ann.get_field("Their user id").fill("7")
    ann.tap("Link")
    expect(ann.get_button("Unlink")).to_be_visible()
    ann.close_dialog()
    ann.tap("Edit Cyd")
    ann.tap("Move to their own phone")
    cyd = open_profile(ann.dialog.get_by_role("textbox", name="Link").input_value())
    ann.page.go_back()
    expect(ann.page.locator("dialog")).to_have_count(1)
    ann.close_dialog()
    cyd.open_tab("My taste")
    expect(cyd.page.locator(".ratings li")).to_have_count(1)

    second_device = open_profile(ben.read_link("Use another device"))
    expect(second_device.page.locator(".room-title")).to_contain_text("Ben")
    ann.tap("Invite")
    link_field = ann.dialog.get_by_role("textbox", name="Link")
    old_link = link_field.input_value()
    ann.tap("Make a new link")
    ann.tap("Make a new link", ann.dialog)
    expect(link_field).not_to_have_value(old_link)
    ann.close_dialog()
    ann.tap("Edit Ben")
    ann.tap("Remove from the room")
    ann.tap("Remove")
    expect(ben.page.locator("h1")).to_have_text("This link doesn't open a room")
    ann.tap("Delete the room")
    ann.tap("Delete for everyone")
    expect(ann.get_button("Start a poll")).to_be_visible()
    expect(ann.page.locator(".room-link")).to_have_count(0)


def test_poll_works_by_keyboard_and_repeats_options(open_profile, poll_server):
    ann = open_profile(poll_server.url, LAPTOP)
    keyboard = ann.page.keyboard
    ann.check_accessibility()
    ann.press_by_keyboard(ann.get_button("Start a poll"))
    ann.press_by_keyboard(ann.get_field("Access token"))
    keyboard.type(f"{poll_server.token}\n")
    ann.press_by_keyboard(ann.get_field("Your name"))
    keyboard.type("Ann\n")
    expect(ann.page.locator(".room-title")).to_contain_text("Ann")
    ann.press_by_keyboard(ann.page.get_by_role("textbox", name="Add options"))
    keyboard.type("Pizza\nSushi\nLiver")
    ann.press_by_keyboard(ann.get_button("Add to the poll"))
    ann.press_by_keyboard(ann.get_button("Yes", ann.get_card("Sushi")))
    expect(ann.winner).to_have_text("Sushi")
    expect(ann.get_button("Yes", ann.get_card("Sushi"))).to_be_focused()
    ann.press_by_keyboard(ann.get_button("We chose this"))
    expect(ann.sessions).to_have_text(["Sushi"])
    ann.press_by_keyboard(ann.page.get_by_role("link", name="Vote"))
    ann.press_by_keyboard(ann.get_button("Yes", ann.get_card("Sushi")))
    expect(ann.winner).to_have_text("Sushi")


def test_table_import_and_grid_keep_edits(open_profile, create_room, poll_server):
    host = open_profile(create_room(poll_server, ["Pizza"])[0])
    host.tap("Read a form or table")
    host.dialog.get_by_role("textbox").fill("option,Ann,Ben\nPizza,5,3\nSushi,2,5\nTacos,1,1")
    host.close_dialog()
    host.tap("Read a form or table")
    host.tap("Read it")
    host.tap("Down the side")
    expect(host.dialog).to_contain_text("People: Pizza, Sushi and Tacos")
    host.tap("Along the top")
    expect(host.dialog).to_contain_text("People: Ann and Ben")
    host.tap("That's right, add them")
    expect(host.titles).to_have_text(["Pizza", "Sushi", "Tacos"])
    host.tap("Give scores")
    host.tap("Swap rows and columns")
    expect(host.dialog.get_by_role("rowheader")).to_have_text(["Ann", "Ben"])
    host.check_accessibility()
    host.get_field("Ann: Tacos").fill("9")
    host.get_field("Ben: Tacos").fill("9")
    host.close_dialog()
    expect(host.winner).to_have_text("Tacos")
    host.tap("Give scores")
    expect(host.get_field("Ben: Tacos")).to_have_value("9")


def test_votes_survive_dropped_connection_timeout_and_reload(
    open_profile, create_room, poll_server
):
    invitation_link = create_room(poll_server, ["Pizza", "Sushi"])[1]
    ann = open_profile(invitation_link).join_room("Ann")
    ben = open_profile(invitation_link).join_room("Ben")
    ben.page.context.set_offline(True)
    ben.cast_vote("Sushi", "Yes")
    expect(ben.connection).to_contain_text("Your answers will be sent")
    ann.cast_vote("Pizza", "No")
    ben.page.context.set_offline(False)
    expect(ann.get_card("Sushi")).to_contain_text("BenYes")
    expect(ben.get_card("Pizza")).to_contain_text("AnnNo")
    expect(ben.connection).to_be_empty()

    # The route never responds, and the timeout is shortened.
    ben.page.route("**/votes", lambda route: None)
    ben.page.evaluate("{ const t = AbortSignal.timeout; AbortSignal.timeout = () => t(100); 0 }")
    ben.cast_vote("Pizza", "Fine")
    expect(ben.connection).to_contain_text("Your answers will be sent")
    ben.page.unroute("**/votes")
    ben.page.reload()
    expect(ann.get_card("Pizza")).to_contain_text("BenFine")

    second_tab = PageObject(ben.page.context.new_page())
    second_tab.page.goto(ben.page.url)
    expect(second_tab.get_button("Fine", second_tab.get_card("Pizza"))).to_have_attribute(
        "aria-pressed", "true"
    )


@pytest.mark.parametrize(("source", "storage"), [("ratings", "local-storage"), ("table", "file")])
def test_stored_group_becomes_room(open_profile, model_server, source, storage):
    content = (STORED / f"{source}-{storage}.json").read_text(encoding="utf-8")
    host = open_profile(model_server.url)
    if storage == "file":
        host.upload_file("Open a saved room or group", content)
    else:
        host.page.evaluate("text => localStorage.setItem('evenhand', text)", content)
        host.page.reload()
        host.tap("Turn it into a room")
    host.tap("Ann")
    expect(host.page.locator(".room-title")).to_contain_text("Ann")
    host.open_tab("People")
    exported = host.download_file("Save to a file")
    host.page.get_by_role("link", name="All your rooms").click()
    host.upload_file("Open a saved room or group", exported)
    host.open_tab("People")
    expect(host.names).to_have_text(EXPECTED[source]["members"])
    host.open_tab("History")
    expect(host.sessions).to_have_text(EXPECTED[source]["evenings"])


def test_ratings_group_without_model_explains_itself(open_profile, poll_server):
    host = open_profile(poll_server.url)
    content = (STORED / "ratings-file.json").read_text(encoding="utf-8")
    host.upload_file("Open a saved room or group", content)
    host.get_field("Access token").fill(poll_server.token)
    host.tap("Continue")
    expect(host.page.locator("main")).to_contain_text("this server has no model")
    host.open_tab("History")
    host.upload_file("Add evenings from a file", (STORED / "ledger.json").read_text("utf-8"))
    expect(host.sessions).to_have_count(2)
    assert len(json.loads(host.download_file("Save the evenings to a file"))["evenings"]) == 2


def test_plays_model_offers_likes_and_keeps_large_ids(open_profile, create_room, serve, tmp_path):
    items = [1, 2, 3, 2**53 + 1]
    plays = [(user, items[(user + step) % 4], 30 + step) for user in range(8) for step in range(2)]
    table = pl.DataFrame(plays, ["user", "item", "plays"], orient="row")
    eh.fit(table, "als:factors=2").save(tmp_path / "plays.evenhand")
    ann = open_profile(create_room(serve(tmp_path / "plays.evenhand"))[1]).join_room("Ann")
    ann.tap("Like", ann.page.locator(".questions li", has_text=str(items[-1])))
    expect(ann.page.locator(".ratings li > span")).to_have_text([str(items[-1])])
    ann.tap("See our shortlist")
    expect(ann.titles).to_have_count(3)


def test_history_names_whose_taste_was_followed(open_profile, model_server):
    client = model_server.client
    room = client.post("/v1/rooms", json={}).json()

    def send_request(method, path, body, token=room["host_token"]):
        headers = {"Authorization": f"Bearer {token}"}
        url = f"/v1/rooms/{room['id']}/{path}"
        return client.request(method, url, json=body, headers=headers).raise_for_status().json()

    for parity, name in enumerate(("Ann", "Ben")):
        token = send_request("POST", "members", {"name": name}, room["invite_token"])["token"]
        send_request("PUT", "ratings", {"ratings": dict.fromkeys(range(parity, 16, 2), 5)}, token)
    for number, item in enumerate(range(16, 56, 2), 1):
        send_request("POST", "evenings", {"item": str(item), "round": number})
    ben = open_profile(f"{model_server.url}/#room={room['id']}&token={token}")
    ben.open_tab("History")
    expect(ben.page.locator(".influence")).to_contain_text("followed Ann's taste")
