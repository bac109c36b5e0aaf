"""The console as an operator's browser fetches it, less the drawing."""

import html
import re
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlencode

from outbox import PATIENCE
from wide_site import EDITOR, Wrong, require
from wide_trial import Trial


class Browser:
    def __init__(self, trial: Trial) -> None:
        connection = HTTPConnection(trial.site.addresses["http"], timeout=PATIENCE)
        self.trial, self.connection = trial, trial.site.stack.enter_context(closing(connection))
        self.headers = {"Content-Type": "application/x-www-form-urlencoded"}
        self.connection.request("POST", "/sign-in", urlencode({"token": EDITOR}), self.headers)
        response = self.connection.getresponse()
        response.read()
        self.headers["Cookie"] = response.headers["Set-Cookie"].partition(";")[0]

    def get(self, path: str, form: str | None = None) -> str:
        with self.trial.timed():
            self.connection.request("POST" if form else "GET", path, form, self.headers)
            response = self.connection.getresponse()
            page = response.read()
        if response.status == 303:
            return self.get(response.headers["Location"])
        require(response.status == 200, f"{path} answered {response.status}")
        return page.decode()

    def submit(self, path: str, action: str, **typed: str) -> str:
        """Opens a page, and sends its form that posts to `action`."""
        form = re.search(rf'method="post" action="{action}".*?</form>', self.get(path), re.DOTALL)
        if not form:
            raise Wrong(f"{path} has no form for {action}")
        hidden = re.findall(r'<input type="hidden" name="(.*?)" value="(.*?)"', form[0])
        fields = [(name, html.unescape(value)) for name, value in hidden]
        return self.get(action, urlencode([*fields, *typed.items()]))
