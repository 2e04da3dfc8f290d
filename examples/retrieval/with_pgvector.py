"""Filters inside a pgvector search with a snapshot, beside filtering after the search.

cargo run --release -- serve --config examples/unseen.toml
pip install ./clients/python 'psycopg[binary]'
python3 examples/retrieval/with_pgvector.py --database postgresql://USER@HOST/NAME [RATINGS_FILE]

It needs pgvector 0.8 or later, and creates that extension if the database lacks it. Its table is temporary.
"""

import sys
from functools import partial
from typing import Any

import numpy as np
import psycopg

import model
import trial
from model import Vectors
from unseen import Catalog, Client

DEPTHS = (100, 300, 1_000)

SEARCH = "SELECT id FROM pg_temp.posts WHERE id <> ALL(%s::text[]) ORDER BY embedding <#> %s::vector LIMIT %s"


class Feed:
    def __init__(
        self, client: Client, database: psycopg.Connection[Any], posts: list[str], vectors: Vectors
    ) -> None:
        self.client = client
        self.database = database
        # Both are built once, for all users, with the same rows.
        self.catalog = Catalog(posts)
        self.posts = np.array(posts, dtype=object)
        load(database, posts, vectors)

    def filtered_inside(self, user_id: str, user_vector: Vectors) -> list[str]:
        snapshot = self.client.get_snapshot(user_id, namespaces=trial.NAMESPACES)
        hidden_ids = self.posts[snapshot.hidden(self.catalog)].tolist()
        return trial.take(self.client, user_id, self.search(user_vector, trial.CANDIDATES, hidden_ids))

    def filtered_afterwards(self, user_id: str, user_vector: Vectors, depth: int) -> list[str]:
        return trial.take(self.client, user_id, self.search(user_vector, depth, []))

    def search(self, user_vector: Vectors, depth: int, hidden_ids: list[str]) -> list[str]:
        # Not prepared: PostgreSQL hashes the list only if it knows the values when it plans the query.
        rows = self.database.execute(SEARCH, (hidden_ids, as_text(user_vector), depth), prepare=False)
        return [post for (post,) in rows]


def load(database: psycopg.Connection[Any], posts: list[str], vectors: Vectors) -> None:
    database.execute("CREATE EXTENSION IF NOT EXISTS vector")
    database.execute(f"CREATE TEMPORARY TABLE posts (id text, embedding vector({vectors.shape[1]}))")
    with database.cursor().copy("COPY pg_temp.posts FROM STDIN") as copy:
        for post, vector in zip(posts, vectors, strict=True):
            copy.write_row((post, as_text(vector)))
    database.execute("CREATE INDEX ON pg_temp.posts USING hnsw (embedding vector_ip_ops)")
    # Otherwise the index yields its nearest 40 and stops, and WHERE leaves a heavy user none of them.
    database.execute("SET hnsw.iterative_scan = strict_order")
    # A table as small as a demonstration's would be read whole, and show nothing about the index.
    database.execute("SET enable_seqscan = off")


def as_text(vector: Vectors) -> str:
    return str(vector.tolist())


def main() -> None:
    parser = trial.command_line(__doc__)
    parser.add_argument("--database", required=True, metavar="URL", help="a PostgreSQL connection string")
    options = parser.parse_args()
    with (
        psycopg.connect(options.database, autocommit=True) as database,
        trial.started(options) as (client, log),
    ):
        user_vectors, post_vectors = model.factorise(log)
        feed = Feed(client, database, log.posts, post_vectors)
        ways: dict[str, trial.NextPage] = {
            f"afterwards, from top {depth:,}": partial(feed.filtered_afterwards, depth=depth)
            for depth in DEPTHS
        }
        ways["inside, with a snapshot"] = feed.filtered_inside
        trial.print_table(
            [trial.page_through(client, log, user_vectors, options, *way) for way in ways.items()]
        )


if __name__ == "__main__":
    try:
        main()
    except psycopg.Error as error:
        sys.exit(f"error: PostgreSQL: {error}")
