"""Drives Debian's Firefox, which Playwright cannot, behind the same interface."""

import contextlib
import json
import os
import socket
import tempfile
from pathlib import Path

from marionette_driver import By, Wait
from marionette_driver.errors import JavascriptException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.live.running import PATIENCE_SECONDS, Running

_KEYS = {"Enter": Keys.RETURN, "Escape": Keys.ESCAPE, "Shift": Keys.SHIFT}
_KEYS |= {f"Arrow{way}": getattr(Keys, f"ARROW_{way.upper()}") for way in ("Left", "Right", "Down")}


@contextlib.contextmanager
def firefox_page():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as profile:
        Path(profile, "user.js").write_text(f'user_pref("marionette.port", {port});\n')
        command = "firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile
        with Running(*command, env=os.environ | {"HOME": profile}) as browser:
            browser.await_line("Listening on port")
            driver = Marionette("127.0.0.1", port)
            driver.start_session()
            driver.set_window_rect(width=1280, height=900)
            try:
                yield _Page(driver)
            finally:
                driver._send_message("Marionette:Quit")
                driver.client.close()
                driver.session = None
                browser.finish()


class _Page:
    def __init__(self, driver):
        self._driver = driver
        self.mouse, self.keyboard = _Mouse(driver), _Keyboard(driver)
        self.goto, self.go_back = driver.navigate, driver.go_back

    @property
    def url(self):
        return self._driver.get_url()

    def evaluate(self, expression):
        return self._driver.execute_script(f"return {expression}", sandbox=None)

    def wait_for_function(self, expression):
        wait = Wait(self._driver, PATIENCE_SECONDS, ignored_exceptions=JavascriptException)
        wait.until(lambda _: self.evaluate(f"Boolean({expression})"))

    def wait_for_selector(self, selector, state="visible"):
        check = "?.checkVisibility()" if state == "visible" else ""
        self.wait_for_function(f"document.querySelector({json.dumps(selector)}){check}")

    def click(self, selector):
        self._driver.find_element(By.CSS_SELECTOR, selector).click()

    def focus(self, selector):
        self.locator(selector).evaluate("(found) => found.focus()")

    def fill(self, selector, text):
        field = self._driver.find_element(By.CSS_SELECTOR, selector)
        field.clear()
        field.send_keys(text)

    def locator(self, selector):
        return _Locator(self, selector)

    def screenshot(self, path):
        Path(path).write_bytes(self._driver.screenshot(format="binary"))


class _Locator:
    def __init__(self, page, selector):
        self._page = page
        self._all = (
            f"[...document.querySelectorAll({json.dumps(selector.removesuffix(':visible'))})]"
        )

    def evaluate(self, function, argument=None):
        return self._page.evaluate(f"({function})({self._all}[0], {json.dumps(argument)})")

    def evaluate_all(self, function):
        return self._page.evaluate(f"({function})({self._all})")

    def bounding_box(self):
        return self.evaluate("(found) => found.getBoundingClientRect().toJSON()")

    def inner_text(self):
        return self.evaluate("(found) => found.innerText")

    def is_visible(self):
        return self.evaluate("(found) => found.checkVisibility()")

    def all_text_contents(self):
        return self.evaluate_all("(all) => all.map((found) => found.textContent)")


class _Mouse:
    def __init__(self, driver):
        self._act = lambda: driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})

    def move(self, x, y, steps=1):
        self._act().pointer_move(round(x), round(y), duration=20 * steps).perform()

    def down(self):
        self._act().pointer_down().perform()

    def up(self):
        self._act().pointer_up().perform()

    def click(self, x, y):
        self._act().pointer_move(round(x), round(y)).click().perform()


class _Keyboard:
    def __init__(self, driver):
        self._driver = driver

    def press(self, combination):
        keys = [_KEYS.get(key, key) for key in combination.split("+")]
        sequence = self._driver.actions.sequence("key", "keyboard")
        for key in keys:
            sequence.key_down(key)
        for key in reversed(keys):
            sequence.key_up(key)
        sequence.perform()
