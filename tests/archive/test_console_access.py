"""The console on a phone, and by keyboard."""

from console_browser import DESKTOP, PHONE
from console_site import page_of
from selenium.webdriver import ActionChains
from selenium.webdriver.common.keys import Keys

pytest_plugins = ["console_fixtures"]

# The words that lie off the screen, or on two lines although they would fit on one.
MISPLACED_WORDS = r"""
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
    const width = document.documentElement.clientWidth, line = 0.75 * Math.min(width, 400);
    while (texts.nextNode()) {
      if (texts.currentNode.parentElement.closest(".skip, option")) continue;
      for (const word of texts.currentNode.data.matchAll(/\w+/g)) {
        const range = new Range();
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        const boxes = [...range.getClientRects()];
        const isBroken = new Set(boxes.map((box) => box.top)).size > 1;
        const fits = boxes.reduce((sum, box) => sum + box.width, 0) < line;
        if ((isBroken && fits) || boxes.some((box) => box.left < 0 || box.right > width)) found.push(word[0]);
      }
    }
    return found;
"""
OVERFLOW = "return document.documentElement.scrollWidth - document.documentElement.clientWidth"
# The controls that are lower than a fingertip is wide. A box counts with its label.
SMALL_TARGETS = """
    const targets = [...document.querySelectorAll("a, button, select, summary, input")].filter((one) => one.checkVisibility());
    const height = (one) => (one.matches("[type=checkbox], [type=radio]") ? one.closest("label") : one).offsetHeight;
    return targets.filter((one) => height(one) < 44).map((one) => one.outerHTML);
"""
# The elements whose text has less contrast than the 4.5 of WCAG AA. A canvas blends the backgrounds.
FAINT_TEXTS = """
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const luminance = (colour) => {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
      const linear = (byte) => (byte <= 10 ? byte / 3294.6 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
      const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const background = (one) => {
      if (one.parentElement) background(one.parentElement);
      return luminance(getComputedStyle(one).backgroundColor);
    };
    const hasText = (one) => [...one.childNodes].some((node) => node.nodeType == Node.TEXT_NODE && node.data.trim());
    const isFaint = (one) => Math.abs(Math.log(background(one) / luminance(getComputedStyle(one).color))) < Math.log(4.5);
    return [...document.querySelectorAll("body *")].filter(hasText).filter(isFaint).map((one) => one.outerHTML);
"""


def test_every_page_fits_a_phone_and_a_desktop_and_can_be_read_and_tapped(site, console):
    site.script(creates=[{"rewrite": {"text": "Version 2 is"}}])
    cut = site.publish("media", "announcement-of-the-second-version", text="Version 2 is out. " * 12)
    held = site.hold("keyed", "newsletter_" + "0123456789" * 12)
    site.publish("keyed", "reminder", "--after", held["publish_intent_id"], "--at", "in 3h", "--no-wait")
    site.publish("keyed", "tomorrow", "--at", "in 24h", "--no-wait")
    site.publish("press", "statement")
    edited = site.publish("media", "edited")
    site.ask_mock("PATCH", f"/media/news/posts/{edited['provider_resource_id']}", {"text": "Goodbye"})
    site.pubtx("audit", caller="oncall")
    site.pubtx(
        "pause", "listed/alice", "--note", "The provider is moving its servers tonight", caller="oncall"
    )
    paths = ["/", "/transactions", page_of(held), page_of(cut), f"{page_of(cut)}/evidence", "/bulk", "/audit"]
    paths += ["/approvals", "/approvals/review", "/scheduled", "/accounts", "/sign-in", "/nowhere"]
    paths += ["/pause?provider=listed&account=alice", "/bulk?action=ACCEPT", page_of(edited)]

    console.sign_in("oncall")
    faults = []
    for path in paths:
        console.open(path)
        for size in (DESKTOP, PHONE):
            console.resize(*size)
            if (fault := (console.evaluate(OVERFLOW), console.evaluate(MISPLACED_WORDS))) != (0, []):
                faults.append((path, size, fault))
        faults += [(path, "small", target) for target in console.evaluate(SMALL_TARGETS)]
        for scheme in ("dark", "light"):
            features = [{"name": "prefers-color-scheme", "value": scheme}]
            console.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
            faults += [(path, scheme, text) for text in console.evaluate(FAINT_TEXTS)]
    assert faults == []
    for path in ("/", "/transactions", page_of(held)):
        assert "DEFERRED CREDENTIALS_REFUSED" in console.open(path)


def test_a_hold_is_found_and_resolved_by_keyboard_alone(site, console):
    site.hold("keyed", "held")

    def keys(*keys):
        ActionChains(console.driver).send_keys(*keys).perform()

    def tab_to(selector):
        for _ in range(40):
            if console.texts(f":focus:is({selector})"):
                assert (
                    console.evaluate("return getComputedStyle(document.activeElement).outlineStyle") != "none"
                )
                return
            keys(Keys.TAB)
        raise AssertionError(f"Tab does not reach {selector}")

    def enter(text=""):
        with console.leaving():
            keys(text, Keys.ENTER)

    console.open("/")
    console.until(lambda: console.texts("[name=token]:focus"))
    enter("long-token-of-the-oncall")
    keys(Keys.TAB)
    assert console.text(":focus") == "Skip to the content"
    keys(Keys.ENTER, Keys.TAB)
    assert console.texts("main :focus")

    tab_to("#holds [href^='/transactions']")
    enter()
    tab_to("#results td a")
    age = console.text("td[data-heading=Age]")
    console.until(lambda: console.text("td[data-heading=Age]") != age)
    assert console.text(":focus") == "held"
    enter()
    tab_to("[name=action][value=RETRY]")
    keys(Keys.SPACE)
    tab_to("[name=note]")
    enter("Without a mouse")
    console.until(lambda: site.published() == ["Hello"])
