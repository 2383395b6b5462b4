"""How far chance can move a count of samples."""

import math

# For one check. A run has fewer than 1,000, so chance fails it less than once in 10,000 times.
FALSE_ALARM = 1e-7
# On each CPU.
TIMERS = 2


def most_hits(trials, probability):
    """The count that chance exceeds no more often than FALSE_ALARM, by the binomial law."""
    if probability in (0, 1):
        return round(trials * probability)

    def chance_of(hits):
        ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
        misses = trials - hits
        return math.exp(ways + hits * math.log(probability) + misses * math.log1p(-probability))

    # Counts above this one are too unlikely to add anything to the sum.
    mean = trials * probability
    hits, tail = min(trials, math.ceil(mean + 10 * math.sqrt(mean) + 30)), 0
    while (tail := tail + chance_of(hits)) <= FALSE_ALARM:
        hits -= 1
    return hits


def fewest_hits(trials, probability):
    return trials - most_hits(trials, 1 - probability)


def likely_hits(trials, probability):
    return range(fewest_hits(trials, probability), most_hits(trials, probability) + 1)


def tick_margin(expected, stints):
    """How far chance can move a thread's samples from the number that its time is worth.

    At worst each tick hits or misses the thread at random. But each timer is regular, so it is off
    by less than one sample in each stint on a CPU, and Hoeffding's inequality bounds their sum.
    """
    all_ticks = 100 * math.ceil(expected) + 1
    if_random = most_hits(all_ticks, expected / all_ticks) - expected
    return min(if_random, TIMERS + math.sqrt(TIMERS * stints * math.log(1 / FALSE_ALARM) / 2))
