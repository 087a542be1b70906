"""Drives the page as a user does, by roles and labels."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE = {"width": 320, "height": 640}
LAPTOP = {"width": 1280, "height": 800}


class PageObject:
    """One tab. `tap_count` counts the calls of `tap`."""

    def __init__(self, page):
        self.page = page
        self.tap_count = 0
        self.dialog = page.locator("dialog").last
        self.cards = page.locator(".item")
        self.titles = page.locator(".item h3")
        self.progress = page.locator(".progress")
        self.winner = page.locator(".winner-title")
        self.names = page.locator(".members strong")
        self.sessions = page.locator(".sessions h3")
        self.toast = page.locator(".toast")
        self.connection = page.locator(".connection")

    def get_button(self, name, scope=None):
        return (scope or self.page).get_by_role("button", name=name, exact=True)

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True)

    def get_select(self, label):
        return self.page.get_by_role("combobox", name=label)

    def get_card(self, title):
        return self.cards.filter(has=self.page.get_by_role("heading", name=title, exact=True))

    def tap(self, name, scope=None):
        self.tap_count += 1
        self.get_button(name, scope).click()

    def open_tab(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def close_dialog(self):
        self.page.keyboard.press("Escape")
        self.wait_for_closed_dialog()

    def wait_for_closed_dialog(self):
        expect(self.page.locator("dialog")).to_have_count(0)
        # The dialog's history entry is removed asynchronously.
        while self.page.evaluate("history.state") is not None:
            self.page.wait_for_timeout(10)

    def join_room(self, name):
        self.get_field("Your name").fill(name)
        self.tap("Join")
        expect(self.page.locator(".room-title")).to_contain_text(name)
        return self

    def read_link(self, button_name):
        self.tap(button_name)
        link = self.dialog.get_by_role("textbox", name="Link").input_value()
        self.close_dialog()
        return link

    def cast_vote(self, title, vote):
        self.tap(vote, self.get_card(title))

    def upload_file(self, button_name, content, file_name="file.json"):
        with self.page.expect_file_chooser() as chooser:
            self.tap(button_name)
        file = {"name": file_name, "mimeType": "text/plain", "buffer": content.encode()}
        chooser.value.set_files(file)

    def download_file(self, button_name):
        with self.page.expect_download() as download:
            self.tap(button_name)
        return download.value.path().read_text(encoding="utf-8")

    def press_by_keyboard(self, control):
        """Move the focus to `control` with the Tab key, and press Enter."""
        control.wait_for()
        for _ in range(100):
            if control.evaluate("element => element === document.activeElement"):
                return self.page.keyboard.press("Enter")
            self.page.keyboard.press("Tab")
        raise AssertionError(f"the Tab key does not reach {control}")

    def check_accessibility(self):
        """Assert that axe-core reports no violation, and that nothing overflows horizontally."""
        violations = Axe().run(self.page).response["violations"]
        assert [(each["id"], each["nodes"][0]["html"]) for each in violations] == []
        assert self.page.evaluate(
            """[document.documentElement, ...document.querySelectorAll("dialog")]
                .every((element) => element.scrollWidth <= element.clientWidth)"""
        )
