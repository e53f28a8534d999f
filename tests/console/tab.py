"""The console in a browser tab, driven by the labels and roles that a person meets."""

import re

from tests.harness.gateway import ADMIN_KEY

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"

# Chromium logs every refusal by the API, and the tests provoke these.
_REFUSAL = re.compile(r"Failed to load resource: .* status of (4\d\d|502)")

_OPEN = """hash => new Promise(drawing => {
    addEventListener("hashchange", () => drawing(), { once: true });
    if (location.hash === hash) dispatchEvent(new Event("hashchange"));
    else location.hash = hash;
})"""
# A table is laid out in the frame after it is shown.
_LOADED = """async () => {
    const frame = () => new Promise(requestAnimationFrame);
    while (document.querySelector("[aria-busy]")) await frame();
    return await frame() && await frame();
}"""


class Tab:
    def __init__(self, page):
        self.page = page
        self.gateway, self.complaints, self.writes = None, [], []
        self._listeners = {
            "console": self._on_console,
            "pageerror": lambda error: self.complaints.append(error.stack),
            "request": self._on_request,
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)
        page.set_default_timeout(20_000)

    def visit(self, gateway, width=1280, path="/console"):
        self.gateway = gateway
        self.page.set_viewport_size({"width": width, "height": 800})
        self.page.goto(gateway.url + path)
        return self

    def _on_console(self, message):
        is_refusal = _REFUSAL.match(message.text) and "/v1/" in message.location["url"]
        if message.type in ("error", "warning") and not is_refusal:
            self.complaints.append(message.text)

    def _on_request(self, request):
        if self.gateway and not request.url.startswith(self.gateway.url):
            self.complaints.append(f"asked for {request.url}")
        if request.method in ("PUT", "PATCH") and "dry_run" not in request.url:
            self.writes.append(request.post_data_json)

    def close(self):
        if self.page.locator("main img[src=x], dialog img").count():
            self.complaints.append("text became markup")
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)
        self.page.evaluate("sessionStorage.clear()")
        self.page.goto("about:blank")  # so that nothing of it reaches the next test

    @property
    def front(self):
        """The dialog on top, or else the page."""
        return self.page.locator("body, dialog[open]").last

    def sign_in(self, key=ADMIN_KEY, label="Admin key"):
        self.field(label).fill(key)
        self.page.keyboard.press("Enter")
        return self

    def go(self, title):
        self.page.get_by_role("navigation").get_by_role("link", name=title, exact=True).click()
        self.page.get_by_role("heading", name=title, level=1).wait_for()

    def show(self, address):
        """Opens what follows `#/`, and waits until all of it has loaded."""
        self.page.evaluate(_OPEN, f"#/{address}")
        self.page.evaluate(_LOADED)

    def field(self, label):
        return self.front.get_by_label(label, exact=True).last

    def enter(self, values):
        for label, value in values.items():
            field = self.field(label)
            if field.evaluate("field => field.tagName") == "SELECT":
                field.select_option(label=value)
            else:
                field.fill(value)

    def press(self, name, role="button"):
        self.front.get_by_role(role, name=name, exact=True).first.click()

    def open(self, name):
        """Presses a button that opens a dialog."""
        dialogs = self.page.locator("dialog[open]")
        before = dialogs.count()
        self.press(name)
        dialogs.nth(before).wait_for()

    def save(self):
        self.press("Save")
        self.page.locator("dialog form").wait_for(state="detached")

    def sees(self, text, within=None):
        place = self.page.get_by_role("region", name=within, exact=True) if within else self.page
        place.get_by_text(text).filter(visible=True).first.wait_for()

    def error(self):
        """The label of the field that is blamed, which has the focus, and what is said of it."""
        blamed = self.page.locator("[aria-invalid]:focus")
        label = blamed.evaluate("field => field.labels[0].textContent")
        return label, self.front.locator(".error:not(:empty)").inner_text()

    def ask(self, text):
        self.field("Message").fill(text)
        self.page.keyboard.press("Enter")
