"""The names and tiers that a frame has, whether the reader or a jitdump gives them."""

ANONYMOUS, TOP_LEVEL = "(anonymous)", "(script)"
BASELINE_INTERPRETER_TIER, BASELINE_TIER, ION_TIER = "baseline interpreter", "baseline", "ion"
INLINE_CACHE_TIER = "inline cache"
