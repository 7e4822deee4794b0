"""Reading and converting the user table while the site runs."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.hashers import get_hasher, identify_hasher, is_password_usable
from django.db import transaction
from django.utils.crypto import get_random_string

from . import service
from .hasher import Hasher

Row = tuple[Any, str]


class Left(Exception):
    """The reason why a user's hash stays as it is."""


@dataclass
class Outcome:
    """What a conversion did. Each user whom it looked at is in exactly one of these."""

    converted: int = 0
    already_right: int = 0
    without_password: int = 0
    left: list[tuple[Any, str]] = field(default_factory=list)


@dataclass
class Census:
    """What the table holds."""

    users: int = 0
    protected: int = 0
    waiting_for_login: int = 0
    unusable_here: int = 0
    unprotected: int = 0
    without_password: int = 0
    keys: Counter[str] = field(default_factory=Counter)


def has_password(stored: str) -> bool:
    return bool(stored) and is_password_usable(stored)


def is_protected(stored: str) -> bool:
    return stored.startswith(f"{Hasher.algorithm}$")


class Table:
    """The table of the site's user model, in one database."""

    def __init__(self, database: str, batch_size: int) -> None:
        model = get_user_model()
        self.database = database
        self.batch_size = batch_size
        # The default manager may hide users, such as those who are inactive.
        self.users = model._base_manager.using(database).order_by("pk")
        self.width: int | None = getattr(model._meta.get_field("password"), "max_length", None)
        self.objections: dict[str, str | None] = {}

    def batches(self) -> Iterator[list[Row]]:
        rows = self.users.values_list("pk", "password")
        batch = list(rows[: self.batch_size])
        while batch:
            yield batch
            batch = list(rows.filter(pk__gt=batch[-1][0])[: self.batch_size])

    def count(self) -> Census:
        census = Census()
        for batch in self.batches():
            for _pk, stored in batch:
                _count_one(census, stored)
        return census

    def convert(self, outcome: Outcome, pool: Executor, only_protected: bool) -> None:
        """Wraps old hashes, or leaves them out, and moves the others to the newest key."""
        for batch in self.batches():
            rows = [row for row in batch if has_password(row[1])]
            outcome.without_password += len(batch) - len(rows)
            if only_protected:
                rows = [row for row in rows if is_protected(row[1])]
            # A user who logs in or sets a password meanwhile gets a new hash, so look again.
            while rows:
                rows = self._convert_rows(rows, outcome, pool)

    def _convert_rows(self, rows: list[Row], outcome: Outcome, pool: Executor) -> list[Row]:
        """Returns the rows that changed meanwhile, as they are now."""
        jobs = [(pk, old, pool.submit(self._new_hash, old)) for pk, old in rows]
        changes = {}
        for pk, old, job in jobs:
            try:
                changes[pk] = (old, job.result())
            except Left as reason:
                outcome.left.append((pk, str(reason)))

        # Statements get logged, so the old hash is compared here, under a lock, and not in SQL.
        again, written, unchanged = [], 0, 0
        with transaction.atomic(using=self.database):
            locked = self.users.select_for_update().filter(pk__in=list(changes))
            for pk, present in list(locked.values_list("pk", "password")):
                old, new = changes[pk]
                if present != old:
                    again.append((pk, present))
                elif new == old:
                    unchanged += 1
                else:
                    written += self.users.filter(pk=pk).update(password=new)
        outcome.converted += written
        outcome.already_right += unchanged
        with_password = [row for row in again if has_password(row[1])]
        outcome.without_password += len(again) - len(with_password)
        return with_password

    def _new_hash(self, old: str) -> str:
        try:
            algorithm = identify_hasher(old).algorithm or ""
        except ValueError:
            raise Left("no hasher in PASSWORD_HASHERS takes it; set a new password") from None
        if algorithm not in self.objections:
            self.objections[algorithm] = _objection_to(algorithm)
        if objection := self.objections[algorithm]:
            raise Left(objection)
        try:
            new = _protected(old, algorithm)
        except service.Refused as refusal:
            raise Left(str(refusal)) from None
        if self.width is not None and len(new) > self.width:
            raise Left(f"it would have {len(new)} characters, and the column holds {self.width}")
        return new


def _count_one(census: Census, stored: str) -> None:
    census.users += 1
    if not has_password(stored):
        census.without_password += 1
        return
    if not is_protected(stored):
        census.unprotected += 1
        return
    census.protected += 1
    try:
        census.waiting_for_login += Hasher().must_update(stored)
    except service.Refused:
        census.unusable_here += 1
    else:
        census.keys[Hasher().decode(stored)["key"]] += 1


def _protected(old: str, algorithm: str) -> str:
    if algorithm == "unsalted_md5":
        # The service guesses nothing from a value's shape, so it must be told what this is.
        old = "md5$$" + old.removeprefix("md5$$")
    return str(service.call("Protect", hash=old)["hash"])


def _objection_to(algorithm: str) -> str | None:
    """Tries a hasher, since a site's own may add a pepper and yet keep a well-known name."""
    if algorithm == Hasher.algorithm:
        return None
    # The password would show normalising, trimming, a change of case, and cutting short. Plain
    # bcrypt may refuse one of over 72 bytes.
    filling = get_random_string(40 if algorithm == "bcrypt" else 300)
    hasher, password = get_hasher(algorithm), f" \u00e9 e\u0301 \ufb01 Aa{filling}\t "
    try:
        wrapped = _protected(hasher.encode(password, hasher.salt()), algorithm)
        if Hasher().verify(password, wrapped):
            return None
    except (service.Refused, ValueError) as error:
        return f"a trial of the hasher {algorithm} failed: {error}"
    return f"the site's hasher {algorithm} differs from Django's, so it can move only at a login"
