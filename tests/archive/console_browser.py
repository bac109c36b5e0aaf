"""The console as a person uses it, in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.common import StaleElementReferenceException, TimeoutException
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

DESKTOP, PHONE = (1200, 800), (390, 844)
PATIENCE = 60  # seconds


@contextmanager
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.accept_insecure_certs = True  # the proxy signs its own
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Console:
    """A page can replace its parts at any moment, so nothing here keeps an element."""

    def __init__(self, driver, url):
        self.driver, self.url, self.evaluate = driver, url, driver.execute_script

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def forget_cookies(self):
        self.driver.execute_cdp_cmd("Network.clearBrowserCookies", {})

    def until(self, holds):
        wait = WebDriverWait(self.driver, PATIENCE, 0.05, [StaleElementReferenceException])
        try:
            return wait.until(lambda _: holds())
        except TimeoutException:
            raise AssertionError(f"it did not come about, on {self.path}:\n{self.text('body')}") from None

    @property
    def path(self):
        return self.driver.current_url.removeprefix(self.url)

    @property
    def status(self):
        return self.evaluate("return performance.getEntriesByType('navigation')[0].responseStatus")

    def properties(self, selector, name):
        script = "return [...document.querySelectorAll(arguments[0])].map((one) => one[arguments[1]])"
        return self.evaluate(script, selector, name)

    def texts(self, selector):
        return self.properties(selector, "innerText")

    def text(self, selector="main"):
        return "\n".join(self.texts(selector))

    def rows(self, selector="main"):
        return [[cell.strip() for cell in row.split("\t")] for row in self.texts(f"{selector} tbody tr")]

    def intents(self):
        return sorted(self.texts("main td[data-heading=Intent] a"))

    def open(self, path):
        self.driver.get(self.url + path)
        return self.text()

    def reload_until(self, holds):
        """Sooner than the page would show it by itself."""
        self.until(lambda: holds() or self.driver.refresh())

    def click(self, selector, by=By.CSS_SELECTOR):
        self.until(lambda: self.driver.find_element(by, selector).click() or True)

    def type(self, selector, text):
        self.until(lambda: self.driver.find_element(By.CSS_SELECTOR, selector).send_keys(text) or True)

    @contextmanager
    def leaving(self):
        """Waits for the next page afterwards."""
        self.evaluate("window.isLeft = true")
        yield
        self.until(lambda: self.evaluate("return !window.isLeft && document.readyState == 'complete'"))

    def press(self, selector, by=By.CSS_SELECTOR):
        with self.leaving():
            self.click(selector, by)
        return self.text()

    def follow(self, words, row=""):
        """The link with these words, in the table row that has the words `row`."""
        within = f"//tr[contains(., '{row}')]" if row else ""
        return self.press(f"{within}//a[normalize-space() = '{words}']", By.XPATH)

    def submit(self, note, form=""):
        self.type(f"{form} [name=note]", note)
        return self.press(f"{form} .submit button")

    def submit_twice(self, note, form="main form"):
        """A double click, whose first request is still under way when the second is made."""
        self.type(f"{form} [name=note]", note)
        script = """
            const form = document.querySelector(arguments[0]), body = new URLSearchParams(new FormData(form));
            fetch(form.getAttribute("action"), { method: "POST", body, keepalive: true }).catch(() => {});
            form.requestSubmit();
        """
        with self.leaving():
            self.evaluate(script, form)
        return self.text()

    def fill(self, **values):
        """Types into a filter, and applies it."""
        for name, value in values.items():
            self.evaluate("document.querySelector(arguments[0]).value = ''", f"main [name={name}]")
            self.type(f"main [name={name}]", value)
        return self.press(".filters button")

    def resolve(self, action, note):
        self.click(f"[name=action][value={action}]")
        return self.submit(note)

    def give_token(self, caller):
        self.type("[name=token]", f"long-token-of-the-{caller}")
        return self.press("main button")

    def sign_in(self, caller, path="/"):
        self.forget_cookies()
        self.open(path)
        return self.give_token(caller)
