"""Filters inside a Faiss search with a snapshot, beside filtering after the search.

cargo run --release -- serve --config examples/unseen.toml
pip install ./clients/python faiss-cpu
python3 examples/retrieval/with_faiss.py [RATINGS_FILE]
"""

from functools import partial
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray

import model
import picture
import trial
from model import Vectors
from unseen import Catalog, Client

DEPTHS = (100, 300, 1_000)


class Feed:
    def __init__(self, client: Client, posts: list[str], post_vectors: Vectors) -> None:
        self.client = client
        self.posts = posts
        # Both are built once, for all users, with the same rows.
        self.catalog = Catalog(posts)
        self.index = faiss.IndexFlatIP(post_vectors.shape[1])
        self.index.add(post_vectors)

    def filtered_inside(self, user_id: str, user_vector: Vectors) -> list[str]:
        snapshot = self.client.get_snapshot(user_id, namespaces=trial.NAMESPACES)
        candidates = self.search(user_vector, trial.CANDIDATES, hidden=snapshot.hidden(self.catalog))
        return trial.take(self.client, user_id, candidates)

    def filtered_afterwards(self, user_id: str, user_vector: Vectors, depth: int) -> list[str]:
        return trial.take(self.client, user_id, self.search(user_vector, depth))

    def search(self, user_vector: Vectors, depth: int, hidden: NDArray[np.bool_] | None = None) -> list[str]:
        parameters = faiss.SearchParameters()
        if hidden is not None:
            # Faiss keeps only pointers to these two, so they need names until the search is over.
            allowed = np.packbits(~hidden, bitorder="little")
            selector = faiss.IDSelectorBitmap(len(allowed), faiss.swig_ptr(allowed))
            parameters.sel = selector
        _, rows = self.index.search(user_vector[np.newaxis], depth, params=parameters)
        # Faiss pads a short result with -1.
        return [self.posts[row] for row in rows[0].tolist() if row >= 0]


def main() -> None:
    parser = trial.command_line(__doc__)
    parser.add_argument("--plot", type=Path, metavar="FILE.svg", help="draw how full each page was")
    options = parser.parse_args()
    # One user's search is too short to gain from threads.
    faiss.omp_set_num_threads(1)
    with trial.started(options) as (client, log):
        user_vectors, post_vectors = model.factorise(log)
        feed = Feed(client, log.posts, post_vectors)
        ways: dict[str, trial.NextPage] = {
            f"afterwards, from top {depth:,}": partial(feed.filtered_afterwards, depth=depth)
            for depth in DEPTHS
        }
        ways["inside, with a snapshot"] = feed.filtered_inside
        outcomes = [trial.page_through(client, log, user_vectors, options, *way) for way in ways.items()]
        trial.print_table(outcomes)
        if options.plot is not None:
            options.plot.write_text(picture.svg(outcomes), encoding="utf-8")


if __name__ == "__main__":
    main()
