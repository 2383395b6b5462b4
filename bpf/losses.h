/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Counts lost samples by target, and keeps a noisy target from costing a quiet one any. */

#define MAP_IS_FULL 7 /* E2BIG */
#define SECOND_SHIFT 30 /* about a second, in nanoseconds */
/* The last quarter of the ring is a reserve, of which each target may use this part a second. */
#define RESERVE_ONE_PART_IN 32

/* By the bits of the targets. The entry for 0 takes whatever finds the map full. */
BPF_HASH(target_tallies, u64, struct target_losses, 1024);

static __always_inline struct target_losses *tally_of(u64 targets)
{
	struct target_losses *tally = target_tallies.lookup(&targets), fresh = {};

	if (tally)
		return tally;
	if ((int)target_tallies.insert(&targets, &fresh) == -MAP_IS_FULL)
		targets = 0;
	return target_tallies.lookup(&targets);
}

static __always_inline void count_loss(u64 targets, enum loss reason)
{
	struct target_losses *tally = tally_of(targets);

	if (tally)
		__sync_fetch_and_add(&tally->lost[reason], 1);
	count(COUNTER_LOSSES);
}

static __always_inline bool is_ring_in_reserve(const struct config *config)
{
	return ring_bytes_used() >= config->ring_size / 4 * 3;
}

/* With one target there is nobody to keep room for. */
static __always_inline bool may_use_reserve(const struct config *config, u64 targets, u64 now,
					    u64 size)
{
	struct target_losses *tally = config->has_several_targets ? tally_of(targets) : NULL;

	if (!tally)
		return true;
	if (tally->second != now >> SECOND_SHIFT) {
		tally->second = now >> SECOND_SHIFT;
		tally->reserve_bytes = 0;
	}
	tally->reserve_bytes += size;
	return tally->reserve_bytes <= config->ring_size / 4 / RESERVE_ONE_PART_IN;
}
