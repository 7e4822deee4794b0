"""A visitor of the test site, who fills in its real forms. Each action prints its result.

Usage: visitor.py login USER PASSWORD | change USER OLD NEW | reset USER NEW | load FIRST LAST
"""

import email.policy
import pathlib
import re
import sys
import time
import urllib.error
import urllib.parse
import urllib.request

SITE = "http://127.0.0.1:8000"
FOLDER = pathlib.Path("/srv/shop")
MAX_LOAD_SECONDS = 600


class Visitor:
    def __init__(self):
        self.browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())

    def submit(self, path, **fields):
        """A form that is accepted leads to another page, and one that is refused comes again."""
        try:
            with self.browser.open(SITE + path) as page:
                token = re.search(r'csrfmiddlewaretoken" value="(\w+)', page.read().decode())[1]
            data = urllib.parse.urlencode({"csrfmiddlewaretoken": token, **fields}).encode()
            with self.browser.open(page.url, data) as answer:
                return "refused" if answer.url == page.url else "accepted"
        except urllib.error.HTTPError as error:
            return f"status {error.code}"

    def login(self, user, password):
        return self.submit("/accounts/login/", username=user, password=password)

    def change(self, user, old, new):
        assert self.login(user, old) == "accepted"
        form = {"old_password": old, "new_password1": new, "new_password2": new}
        return self.submit("/accounts/password_change/", **form)

    def reset(self, user, new):
        assert self.submit("/accounts/password_reset/", email=f"{user}@example.org") == "accepted"
        newest = max(FOLDER.glob("mail/*"), key=lambda path: path.stat().st_mtime)
        mail = email.message_from_bytes(newest.read_bytes(), policy=email.policy.SMTP).get_content()
        link = re.search(r"/accounts/reset/\S+", mail)[0]
        return self.submit(link, new_password1=new, new_password2=new)

    def load(self, first, last):
        """Logs these users in, round and round, until the file `stop` appears."""
        deadline = time.monotonic() + MAX_LOAD_SECONDS
        while time.monotonic() < deadline:
            for number in range(int(first), int(last) + 1):
                print(Visitor().login(f"user{number}", f"user{number}'s own"), flush=True)
                if (FOLDER / "stop").exists():
                    return None
        return "out of time"


if result := getattr(Visitor(), sys.argv[1])(*sys.argv[2:]):
    print(result)
