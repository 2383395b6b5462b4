/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Counts lost samples by target, and keeps a noisy target from costing a quiet one any. */

#define MAP_IS_FULL 7 /* E2BIG */
#define SECOND_SHIFT 30 /* about a second, in nanoseconds */
/* The last quarter of the ring is a reserve, of which each target may use this part a second. */
#define RESERVE_ONE_PART_IN 32

/* By the bits of the targets. The entry for 0 takes whatever finds the map full. */
BPF_HASH(target_losses, u64, struct target_losses, 1024);

static __always_inline struct target_losses *losses_of(u64 targets)
{
	struct target_losses *losses = target_losses.lookup(&targets), fresh = {};

	if (losses)
		return losses;
	if ((int)target_losses.insert(&targets, &fresh) == -MAP_IS_FULL)
		targets = 0;
	return target_losses.lookup(&targets);
}

static __always_inline void count_loss(u64 targets, enum loss reason)
{
	struct target_losses *losses = losses_of(targets);

	if (losses)
		__sync_fetch_and_add(&losses->lost[reason], 1);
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
	struct target_losses *losses = config->has_several_targets ? losses_of(targets) : NULL;

	if (!losses)
		return true;
	if (losses->second != now >> SECOND_SHIFT) {
		losses->second = now >> SECOND_SHIFT;
		losses->reserve_bytes = 0;
	}
	losses->reserve_bytes += size;
	return losses->reserve_bytes <= config->ring_size / 4 / RESERVE_ONE_PART_IN;
}
