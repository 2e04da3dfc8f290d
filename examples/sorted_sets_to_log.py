"""Prints Redis sorted sets as a log for `unseen import`.

pip install redis
python3 examples/sorted_sets_to_log.py redis://127.0.0.1:6379 seen: > seen.jsonl
python3 examples/sorted_sets_to_log.py redis://127.0.0.1:6379 --key-pattern 'user:{USER}:seen' > seen.jsonl

Each key names a user. Its members are posts, and their scores Unix times in seconds or finer.
It only reads, a little at a time, so the server can stay in use.
"""

import argparse
import json
import re
import sys
from typing import Any

import redis

SAMPLE = 5


def glob(text: str) -> str:
    return re.sub(r"[*?\[\]\\]", r"\\\g<0>", text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url", help="such as redis://127.0.0.1:6379/0")
    keys = parser.add_mutually_exclusive_group(required=True)
    keys.add_argument("prefix", nargs="?", help="what comes before the user's id in each key")
    keys.add_argument("--key-pattern", help="a whole key, with USER in place of the user's id")
    parser.add_argument("--colons-in-ids", action="store_true", help="for user ids such as 'guest:7'")
    parser.add_argument("--cluster", action="store_true")
    args = parser.parse_args()
    if args.key_pattern is not None and args.key_pattern.count("USER") != 1:
        parser.error("--key-pattern must have USER once, as in 'seen:{USER}'")
    before, after = (args.prefix, "") if args.key_pattern is None else args.key_pattern.split("USER")

    kind: Any = redis.RedisCluster if args.cluster else redis.Redis
    key, count = None, 0
    try:
        server = kind.from_url(args.url, decode_responses=True)
        for key in server.scan_iter(match=f"{glob(before)}?*{glob(after)}", count=1000, _type="zset"):
            user = key.removeprefix(before).removesuffix(after)
            # These are more likely a part of the key's name than of an id.
            if re.search(r"[{}]" if args.colons_in_ids else r"[:{}]", user):
                way_out = "Say where the id is with --key-pattern"
                if ":" in user:
                    way_out += ", or give --colons-in-ids if that is a real id"
                sys.exit(f"the key {key!r} would give the user {user!r}. {way_out}")
            count += 1
            if count <= SAMPLE:
                print(f"the key {key!r} is the user {user!r}", file=sys.stderr)
            for post, score in server.zscan_iter(key, count=1000):
                print(json.dumps({"user_id": user, "post_id": post, "timestamp": score}))
    except (redis.RedisError, ValueError) as error:
        sys.exit(f"stopped at {key!r}: {error}")
    if count == 0:
        sys.exit(f"no sorted set has a key like {before + 'USER' + after!r}")
    print(f"keys read: {count}", file=sys.stderr)


if __name__ == "__main__":
    main()
