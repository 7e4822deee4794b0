"""Calls to yescryptd, which holds the ROM and the keys."""

import json
import socket
from typing import Any

from django.conf import settings
from django.views.decorators.debug import sensitive_variables

SOCKET = "/run/yescrypt/varlink"
TIMEOUT_SECONDS = 30
CAUSES = {
    "Denied": "this process is not in the group that has the key; add it, and restart it",
    "Overloaded": "too many calls are waiting",
}


# Django takes a ValueError for a sign that the password is unusable, so this must not be one.
class Unavailable(Exception):
    """yescryptd gave no verdict. The password may be right."""


class Refused(Unavailable):
    """yescryptd works, but does not take this hash."""


@sensitive_variables()
def call(method: str, **parameters: str | bool) -> dict[str, Any]:
    """Calls a method of yescrypt.Passwords, and returns what it answers."""
    group = getattr(settings, "YESCRYPT_GROUP", None)
    message = {
        "method": f"yescrypt.Passwords.{method}",
        "parameters": {"group": group, **parameters},
    }
    try:
        answer = json.loads(_exchange(json.dumps(message).encode()))
    except (OSError, ValueError) as error:
        cure = "check `systemctl status yescryptd-varlink.socket yescryptd`"
        raise Unavailable(f"yescryptd does not answer at {SOCKET}: {error}; {cure}") from None
    results: dict[str, Any] = answer.get("parameters") or {}
    if "error" not in answer:
        return results
    name = answer["error"].removeprefix("yescrypt.Passwords.")
    cause = results.get("cause") or CAUSES.get(name, f"it answered {name}; upgrade pam_yescrypt")
    if name in ("Invalid", "Denied"):
        raise Refused(f"yescryptd refuses: {cause}")
    raise Unavailable(f"yescryptd cannot answer: {cause}")


@sensitive_variables()
def _exchange(message: bytes) -> bytes:
    # Each call has a connection of its own, which is safe across threads and forks.
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(TIMEOUT_SECONDS)
        connection.connect(SOCKET)
        connection.sendall(message + b"\0", socket.MSG_NOSIGNAL)
        answer = b""
        while not answer.endswith(b"\0"):
            piece = connection.recv(4096)
            if not piece:
                raise ConnectionError("it closed the connection")
            answer += piece
        return answer[:-1]
