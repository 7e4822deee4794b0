"""The password hasher."""

import base64
import hmac
import time
import traceback
from contextvars import ContextVar
from typing import Any, NamedTuple

from django.contrib.auth.hashers import BasePasswordHasher, mask_hash
from django.utils.encoding import force_bytes
from django.utils.translation import gettext_noop as _
from django.views.decorators.debug import sensitive_variables

from . import service

MAX_PASSWORD_BYTES = 4096
BCRYPT_BYTES = 72


class Renewal(NamedTuple):
    """What the service wants stored after a match, if Django is about to store a new hash."""

    password: str
    encoded: str
    deadline: float


# bcrypt ignores the end of a long password, so a new hash of what was typed could keep a typing
# error. Django replaces a hash by calling `encode` straight after `verify`, which leaves it this.
_renewal: ContextVar[Renewal | None] = ContextVar("yescrypt_renewal", default=None)


class Hasher(BasePasswordHasher):
    """Has yescryptd make and check hashes. Each method may raise `Unavailable`."""

    algorithm = "yescrypt"

    @sensitive_variables()
    def encode(self, password: str | bytes, salt: str) -> str:
        typed, renewal = _for_service(password), _renewal.get()
        _renewal.set(None)
        if renewal and renewal.password == typed and time.monotonic() < renewal.deadline:
            return renewal.encoded
        # The service makes its own salt. Django also calls this to spend time on an unknown user,
        # so it must take as long as refusing a wrong password does.
        answer = service.call("Hash", passwordBase64=typed, slow=not _is_rehash())
        return f"{self.algorithm}{answer['hash']}"

    @sensitive_variables()
    def verify(self, password: str | bytes, encoded: str) -> bool:
        typed = _for_service(password)
        renews = len(force_bytes(password)) >= BCRYPT_BYTES and self.must_update(encoded)
        answer = service.call("Verify", passwordBase64=typed, hash=encoded, rehash=renews)
        if answer["match"] is not True:
            return False
        if renews:
            new = self.algorithm + answer["newHash"] if "newHash" in answer else encoded
            _renewal.set(Renewal(typed, new, time.monotonic() + 5))
        return True

    @sensitive_variables()
    def must_update(self, encoded: str) -> bool:
        return service.call("NeedsRehash", hash=encoded)["needed"] is True

    def harden_runtime(self, password: str | bytes, encoded: str) -> None:
        """Does nothing, since the service gives all refusals the same time."""

    def decode(self, encoded: str) -> dict[str, Any]:
        algorithm, _y, parameters, salt, digest = encoded.split("$", 4)
        key = salt[4:12] if salt.startswith("KEY.") else None
        return {
            "algorithm": algorithm,
            "parameters": parameters,
            "key": key,
            "salt": salt,
            "hash": digest,
        }

    def safe_summary(self, encoded: str) -> dict[Any, Any]:
        decoded = self.decode(encoded)
        return {
            _("algorithm"): decoded["algorithm"],
            _("parameters"): decoded["parameters"],
            _("key"): decoded["key"],
            _("hash"): mask_hash(decoded["hash"]),
        }


def _is_rehash() -> bool:
    """Whether Django is replacing a hash that has just matched, which it tells no hasher.

    That must not wait, because Django then overwrites a password that has changed meanwhile.
    """
    return any(
        frame.f_code.co_name == "setter" and frame.f_globals["__name__"].startswith("django.")
        for frame, _line in traceback.walk_stack(None)
    )


@sensitive_variables()
def _for_service(password: str | bytes) -> str:
    typed = force_bytes(password)
    # Django allows any password, and the service does not. A digest stands in for the others,
    # behind a byte that no text has.
    if len(typed) > MAX_PASSWORD_BYTES or b"\0" in typed:
        typed = b"\xff" + hmac.new(b"django-yescrypt", typed, "sha256").hexdigest().encode()
    return base64.b64encode(typed).decode()
