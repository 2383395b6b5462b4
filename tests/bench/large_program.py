"""What `serve` costs at 99 Hz on a large program whose runtime it reads."""

from tests.bench import harness, serve_cost
from tests.bench.harness import at_least, at_most, spread


def judge(name, pid, warm_up, seconds):
    costs = serve_cost.measure(pid, warm_up=warm_up, rounds=2, seconds=seconds / 2)
    harness.print_spreads("target", {name: costs}, serve_cost.COLUMNS)
    return [
        at_most(f"{name}: CPU", spread(costs, "share_of_a_core"), 0.01, ".2%", " of a core"),
        at_most(f"{name}: resident memory", spread(costs, "megabytes"), 150, ".0f", " MB"),
        at_least(f"{name}: walks in the kernel", spread(costs, "share_in_kernel"), 0.5, ".1%"),
    ]
