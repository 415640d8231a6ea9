import threading
import time
from contextlib import ExitStack

import pytest

from nearbayes.server.listening import TOKEN_VARIABLE, listen, make_server


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)


@pytest.fixture
def live():
    """`live(app)` serves it on a free loopback port until the test ends, and gives its address."""
    with ExitStack() as stack:

        def start(app):
            listener = stack.enter_context(listen("127.0.0.1", 0))
            server = make_server(app, listener)
            thread = threading.Thread(target=server.run, args=[listener.sockets])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            url = listener.url
            while not server.started:
                assert thread.is_alive()
                time.sleep(0.005)
            return url

        yield start


class Browser:
    """The few things that tests do with a page. `driver` is Selenium's."""

    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, url, width=1280, height=800):
        self.resize(width, height)
        self.driver.get(url)

    def resize(self, width, height=800):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def find(self, selector):
        """The first element that matches, once there is one."""
        return self.wait(lambda: self.driver.find_elements("css selector", selector))[0]

    def text(self, selector="body"):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def wait(self, condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"Still waiting, on this page:\n{self.text()}"
            time.sleep(0.02)
        return value

    def wait_for(self, text, selector="body"):
        self.wait(lambda: text in self.text(selector))

    def overflows(self):
        return self.run("return document.documentElement.scrollWidth > innerWidth")

    def errors(self):
        """What the console has shown since the last call: exceptions, and refused loads."""
        return [entry["message"] for entry in self.driver.get_log("browser")]


@pytest.fixture
def browser(chromium, live):
    """It leaves its page before the servers stop."""
    chromium.get_log("browser")
    yield Browser(chromium)
    chromium.get("about:blank")
