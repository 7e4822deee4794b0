"""`manage.py yescrypt`."""

import json
import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.hashers import get_hasher
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import router

from ...hasher import Hasher
from ...service import Unavailable
from ...table import Outcome, Table


def positive(text: str) -> int:
    number = int(text)
    if number < 1:
        raise ValueError(text)
    return number


class Command(BaseCommand):
    help = (
        "protect: wraps each old password hash, and moves the others to the newest key. "
        "rotate: only moves protected hashes to the newest key. "
        "count: counts the users by their kind of hash, and changes nothing."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", choices=["protect", "rotate", "count"])
        parser.add_argument("--database", help="By default, the one that users are written to.")
        parser.add_argument(
            "--batch-size", type=positive, default=200, help="Users in each transaction."
        )
        parser.add_argument(
            "--jobs",
            type=positive,
            default=min(8, max(1, (os.cpu_count() or 1) // 2)),
            help="Hashes to compute at once. By default, half of the processors, up to 8.",
        )
        parser.add_argument("--json", action="store_true", help="Print the counts as JSON.")

    def handle(self, *args: str, **options: Any) -> None:
        database = options["database"] or router.db_for_write(get_user_model())
        table = Table(database, options["batch_size"])
        try:
            if options["action"] == "count":
                self.report(vars(table.count()), options["json"])
            else:
                self.convert(table, options)
        except Unavailable as error:
            raise CommandError(f"{error}. It is safe to run this again.") from None

    def convert(self, table: Table, options: dict[str, Any]) -> None:
        try:
            get_hasher(Hasher.algorithm)
        except ValueError:
            raise CommandError(
                "Nobody could log in with a protected hash. Put django_yescrypt.Hasher first in "
                "PASSWORD_HASHERS, and restart the site."
            ) from None
        # This fails if the group has no key to use, which is no fault of any one user's hash.
        Hasher().encode("a trial", "")

        outcome, pool = Outcome(), ThreadPoolExecutor(options["jobs"])
        try:
            table.convert(outcome, pool, only_protected=options["action"] == "rotate")
        finally:
            pool.shutdown(cancel_futures=True)
            self.report({**vars(outcome), "left": len(outcome.left)}, options["json"])
            self.name_the_left(outcome)
        if outcome.left:
            raise CommandError("Some hashes were left as they were.")

    def name_the_left(self, outcome: Outcome) -> None:
        by_reason = defaultdict(list)
        for pk, reason in outcome.left:
            by_reason[reason].append(ascii(pk))
        for reason, users in by_reason.items():
            self.stderr.write(f"Left, because {reason}. Primary keys: {', '.join(users)}")

    def report(self, counts: dict[str, Any], as_json: bool) -> None:
        if as_json:
            self.stdout.write(json.dumps(counts))
            return
        for name, count in counts.items():
            if name == "keys":
                for key, users in count.items():
                    self.stdout.write(f"under key {key}: {users}")
            else:
                self.stdout.write(f"{name.replace('_', ' ')}: {count}")
