"""What the recipes share: their command line, and paging through the heaviest users' feeds."""

import argparse
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc

import ratings
from model import Vectors
from ratings import Log
from unseen import CallError, Client, UnseenError

PAGE = 20
# More than a page, since Take drops what was marked after the snapshot was taken.
CANDIDATES = 2 * PAGE
NAMESPACES = ["default", "served"]

_POSTS_A_CALL = 10_000

NextPage = Callable[[str, Vectors], list[str]]
"""From a user's id and vector to the posts of that user's next page."""


@dataclass(frozen=True)
class Outcome:
    way: str
    page_sizes: list[list[int]]
    """For each user, how many posts each page had."""
    repeats: int
    """The posts that a user had seen in the log or on an earlier page."""

    @property
    def pages(self) -> int:
        return sum(len(sizes) for sizes in self.page_sizes)

    @property
    def full_pages(self) -> int:
        return sum(sizes.count(PAGE) for sizes in self.page_sizes)

    @property
    def full_first_pages(self) -> int:
        return sum(sizes[0] == PAGE for sizes in self.page_sizes)


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "ratings",
        nargs="?",
        type=Path,
        help='a user and a post on each line, separated by "::", a tab, "," or ";" (default: generated data)',
    )
    parser.add_argument(
        "--server", default="127.0.0.1:50051", metavar="HOST:PORT", help="(default: %(default)s)"
    )
    parser.add_argument("--users", default=20, type=_positive, help="how many of the heaviest (default: 20)")
    parser.add_argument("--pages", default=10, type=_positive, help="pages for each user (default: 10)")
    return parser


@contextmanager
def started(options: argparse.Namespace) -> Iterator[tuple[Client, Log]]:
    """Connects and reads the log. What a user can put right ends the program with a message."""
    try:
        with Client(options.server, timeout=10) as client:
            _check_server(client, options.server)
            log = ratings.generate() if options.ratings is None else ratings.read(options.ratings)
            counts = [len(log.seen[user]) for user in log.heaviest(options.users)]
            print(f"{len(log.users):,} users and {len(log.posts):,} posts.", end=" ")
            print(f"The {len(counts)} heaviest users have seen {counts[-1]:,} to {counts[0]:,} posts each.\n")
            if len(log.posts) - counts[0] < options.pages * PAGE:
                print(f"The log has too few unseen posts to fill {options.pages} pages of {PAGE}.\n")
            yield client, log
    except (OSError, ValueError, UnseenError) as error:
        sys.exit(f"error: {error}")


def page_through(
    client: Client,
    log: Log,
    user_vectors: Vectors,
    options: argparse.Namespace,
    way: str,
    next_page: NextPage,
) -> Outcome:
    page_sizes = []
    repeats = 0
    for user in log.heaviest(options.users):
        history = [log.posts[row] for row in log.seen[user]]
        with _new_user(client, history) as user_id:
            pages = [next_page(user_id, user_vectors[user]) for _ in range(options.pages)]
        shown = [post for page in pages for post in page]
        repeats += len(shown) - len(set(shown) - set(history))
        page_sizes.append([len(page) for page in pages])
    return Outcome(way, page_sizes, repeats)


def take(client: Client, user_id: str, candidates: list[str]) -> list[str]:
    return client.take(
        user_id, candidates, namespaces=NAMESPACES, hold_namespace="served", limit=PAGE
    ).post_ids


def print_table(outcomes: list[Outcome]) -> None:
    print(f"| {'Filtering':<26} | Full first pages | Full pages | Repeats |")
    print(f"|{'-' * 28}|------------------|------------|---------|")
    for each in outcomes:
        first_pages = f"{each.full_first_pages} of {len(each.page_sizes)}"
        pages = f"{each.full_pages} of {each.pages}"
        print(f"| {each.way:<26} | {first_pages:>16} | {pages:>10} | {each.repeats:>7} |")


@contextmanager
def _new_user(client: Client, history: list[str]) -> Iterator[str]:
    """A user of this run alone, so that no earlier run's pages are held, and no real user is touched."""
    user_id = f"recipe-{uuid.uuid4()}"
    # Dated now, since an old log's own times are outside every window.
    for start in range(0, len(history), _POSTS_A_CALL):
        client.mark_seen(user_id, history[start : start + _POSTS_A_CALL])
    yield user_id
    client.forget_user(user_id)


def _check_server(client: Client, address: str) -> None:
    remedy = "start one with: cargo run --release -- serve --config examples/unseen.toml"
    try:
        names = {namespace.name for namespace in client.list_namespaces().namespaces}
    except CallError as error:
        if error.code == grpc.StatusCode.UNAVAILABLE:
            sys.exit(f"error: no server answers at {address}; {remedy}")
        raise
    if not names.issuperset(NAMESPACES):
        sys.exit(f"error: this needs a server with the namespaces {' and '.join(NAMESPACES)}; {remedy}")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)
