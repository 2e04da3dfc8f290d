"""Stands in for your model: a matrix factorisation of who has seen what."""

import numpy as np
from numpy.typing import NDArray

from ratings import Log

Vectors = NDArray[np.float32]

DIMENSIONS = 64
_ROUNDS = 8


def factorise(log: Log) -> tuple[Vectors, Vectors]:
    """A vector for each user and each post. Their inner product is high if the post suits the user.

    It is the truncated SVD of the matrix of users by posts, found by subspace iteration.
    """
    users = np.repeat(np.arange(len(log.users)), [len(seen) for seen in log.seen])
    posts = np.concatenate(log.seen)
    post_vectors = np.random.default_rng(0).normal(size=(len(log.posts), DIMENSIONS))
    for _ in range(_ROUNDS):
        user_vectors = _sums(users, posts, post_vectors)
        post_vectors = _orthonormal(_sums(posts, users, user_vectors))
    user_vectors = _sums(users, posts, post_vectors)
    return np.ascontiguousarray(user_vectors, np.float32), np.ascontiguousarray(post_vectors, np.float32)


def _orthonormal(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """Unit columns at right angles that span the same space. A small log gives fewer of them."""
    squares, axes = np.linalg.eigh(columns.T @ columns)
    kept = squares > 1e-12 * squares.max()
    return np.asarray(columns @ (axes[:, kept] / np.sqrt(squares[kept])))


def _sums(
    owners: NDArray[np.int64], members: NDArray[np.int64], vectors: NDArray[np.floating]
) -> NDArray[np.float64]:
    """For each owner, the sum of its members' vectors: a product with a sparse matrix."""
    return np.stack([np.bincount(owners, weights=column[members]) for column in vectors.T], axis=1)
