"""`pubtx demo --serve` gives a console with something to do on each page."""

import subprocess

from console_browser import DESKTOP, Console

pytest_plugins = ["console_fixtures"]


def test_the_demo_fills_every_page(start, browser):
    ports = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"]
    output = start("pubtx", "demo", "--serve", *ports, stdout=subprocess.PIPE).stdout
    url = next(line for line in output if line.startswith("Console: ")).split()[-1]
    console = Console(browser, url)
    console.resize(*DESKTOP)
    console.forget_cookies()
    console.open("/")
    console.type("[name=token]", next(output).split()[-1])
    console.press("main button")

    for page, intents in [
        ("Scheduled", ["digest", "launch/banner", "launch/post", "reminder"]),
        ("Audit", ["offer"]),
        ("Approvals", ["launch/post", "statement"]),
    ]:
        console.follow(page)
        assert console.intents() == intents
    console.follow("Review")
    console.until(lambda: console.properties(".content img", "naturalWidth") == [120])
    assert "1 approved" in console.submit("It looks right")
    console.follow("Accounts")
    console.reload_until(lambda: console.texts("td[data-heading=Account] a") == ["dave"])
    browser.get("about:blank")
