"""Time DType beside its peers in one interleaved run: python -m harness.benchmarks.side_by_side"""

import argparse
import random
import sys

from .support import peers, timing

#: The most that an operation may cost, as a share of a plain IntEnum's. 1.05 stands for the same.
GOALS = {"eq": 1.05, "hash": 1.05, "dict_lookup": 1.05, "value": 0.5, "lookup_by_value": 0.65}


def measure(rounds):
    """Seconds by operation, then by enum."""
    by_enum = {name: peers.enum_operations(name) for name in peers.ENUMS}
    return {
        operation: fastest({name: by_enum[name][operation] for name in by_enum}, rounds)
        for operation in peers.OPERATIONS
    }


def fastest(operations, rounds):
    """The fastest block of each operation. Every round runs them all, in another order."""
    timers = {name: timing.timer(operation) for name, operation in operations.items()}
    seconds, order = dict.fromkeys(timers, float("inf")), random.Random(0)
    for _ in range(rounds):
        for name in order.sample(list(timers), len(timers)):
            seconds[name] = min(seconds[name], timers[name]())
    return seconds


def ratio(seconds):
    return seconds["DType"] / seconds["IntEnum"]


def table(measured):
    """In Markdown."""
    rows = [["ns", *(f"`{name}`" for name in peers.ENUMS), "`DType` / `IntEnum`", "at most"]]
    rows.append(["---", *["---:"] * (len(rows[0]) - 1)])
    for operation, seconds in measured.items():
        times = (f"{1e9 * seconds[name]:.1f}" for name in peers.ENUMS)
        goal = f"{GOALS[operation]:.2f}" if operation in GOALS else ""
        rows.append([f"`{operation}`", *times, f"{ratio(seconds):.2f}", goal])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument("--rounds", type=int, default=300, help="default: %(default)s")
    measured = measure(max(parser.parse_args().rounds, 1))
    print(table(measured))
    if missed := [name for name, goal in GOALS.items() if ratio(measured[name]) > goal]:
        sys.exit(f"DType misses its goal for: {', '.join(missed)}")


if __name__ == "__main__":
    main()
