"""Works one redis-py Lock: a command on each line of input, its outcome on a line of output."""

import sys

import redis

url, name = sys.argv[1:]
lock = redis.Redis.from_url(url).lock(name, timeout=120, sleep=0.01)
commands = {
    "acquire": lambda: lock.acquire(blocking_timeout=30),
    "try": lambda: lock.acquire(blocking=False),
    "extend": lambda: lock.extend(1),
    "owned": lock.owned,
    "release": lock.release,
}

for line in sys.stdin:
    try:
        outcome = commands[line.strip()]()
    except redis.exceptions.LockError as error:
        outcome = type(error).__name__
    print(outcome, flush=True)
