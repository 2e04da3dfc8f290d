"""A log of who has seen which post, from a ratings file or generated."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_USER_COLUMN = re.compile(r"(user|customer|visitor|member)[ _-]?(id)?", re.IGNORECASE)
_POST_COLUMN = re.compile(r"(post|item|movie|product|book|track|video|article)[ _-]?(id)?", re.IGNORECASE)


@dataclass(frozen=True)
class Log:
    users: list[str]
    posts: list[str]
    seen: list[NDArray[np.int64]]
    """For each user, the rows in `posts` that the user has seen, each once."""

    @classmethod
    def of(cls, events: Iterable[tuple[str, str]]) -> "Log":
        rows: dict[str, int] = {}
        seen: dict[str, set[int]] = {}
        for user, post in events:
            seen.setdefault(user, set()).add(rows.setdefault(post, len(rows)))
        return cls(list(seen), list(rows), [np.array(sorted(each)) for each in seen.values()])

    def heaviest(self, count: int) -> list[int]:
        """The places in `users` of those who have seen most."""
        return sorted(range(len(self.users)), key=lambda user: -len(self.seen[user]))[:count]


def read(path: Path) -> Log:
    """Reads columns that are separated by "::", tabs, commas or semicolons. Ids stay text: 007 is not 7.

    The user and the post are the first two columns, unless a header names others, such as user_id and item_id.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            log = Log.of(_events(_rows(file)))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not text in UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path}: {error}") from None
    if not log.users:
        raise ValueError(f"{path} has no ratings")
    return log


def generate() -> Log:
    """Users who see what suits their taste. Most see a few posts, and some see over a thousand."""
    random = np.random.default_rng(0)
    topics = random.normal(size=(5_000, 8))
    popularity = random.normal(size=len(topics))
    events = []
    for user in range(1_000):
        appeal = topics @ random.normal(size=8) + popularity + random.gumbel(size=len(topics))
        count = 5 + int(1_500 / (user + 1) ** 0.6)
        events += [(f"u{user}", f"p{post}") for post in np.argsort(-appeal)[:count]]
    return Log.of(events)


def _rows(lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is not blank."""
    start = list(itertools.islice(lines, 10))
    first = next((line for line in start if line.strip()), "")
    separator = next((each for each in ("::", "\t", ",", ";") if each in first), ",")
    lines = itertools.chain(start, lines)
    rows = (
        (line.split("::") for line in lines) if separator == "::" else csv.reader(lines, delimiter=separator)
    )
    for number, row in enumerate(rows, start=1):
        fields = [field.strip() for field in row]
        if any(fields):
            yield number, fields


def _events(rows: Iterator[tuple[int, list[str]]]) -> Iterator[tuple[str, str]]:
    start = list(itertools.islice(rows, 2))
    user, post = 0, 1
    if start and _is_header(start[0][1], start[-1][1]):
        _, header = start.pop(0)
        user = _column(header, _USER_COLUMN, otherwise=0)
        post = _column(header, _POST_COLUMN, otherwise=1 if user == 0 else 0)
        if user == post:
            user = 1
    for number, fields in itertools.chain(start, rows):
        if len(fields) <= max(user, post) or not fields[user] or not fields[post]:
            raise ValueError(f'line {number} lacks a user and a post, separated by "::", a tab, "," or ";"')
        yield fields[user], fields[post]


def _is_header(first: list[str], second: list[str]) -> bool:
    if any(_USER_COLUMN.fullmatch(field) or _POST_COLUMN.fullmatch(field) for field in first):
        return True
    return not re.search(r"\d", "".join(first)) and re.search(r"\d", "".join(second)) is not None


def _column(header: list[str], pattern: re.Pattern[str], otherwise: int) -> int:
    return next((place for place, name in enumerate(header) if pattern.fullmatch(name)), otherwise)
