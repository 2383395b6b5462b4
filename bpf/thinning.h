/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Leaves records out at random, so that the agent meets its CPU budget. Each draw returns how many
 * records the one at hand stands for, or 0 if it is left out.
 *
 * A thread costs the agent most at its birth and its end, however little it runs. So while it is
 * newborn, one lot decides about all its records: the agent sees all that it needs of a few such
 * threads, and nothing of the others.
 */

#define NEWBORN_AGE_NS 5000000000LL
/* The limit grows with the thinning, or threads just over it could not be thinned at all. */
#define BRIEF_CPU_NS 50000000
#define BRIEF_CPU_STEP_NS 1000000ULL

static __always_inline u32 draw(u32 one_in)
{
	return one_in > 1 ? (bpf_get_prandom_u32() % one_in ? 0 : one_in) : 1;
}

static __always_inline bool thins_threads(const struct config *config)
{
	return config->keeps_one_in.thread_changes > 1;
}

/* More CPU time than this is always reported, since a weight on it would add too much noise. */
static __always_inline bool is_brief(const struct config *config, u64 cpu_ns)
{
	return cpu_ns < BRIEF_CPU_NS + config->keeps_one_in.thread_changes * BRIEF_CPU_STEP_NS;
}

static __always_inline bool is_thinned_newborn(const struct config *config, u64 task)
{
	return thins_threads(config) && is_brief(config, cpu_time_of(task)) &&
	       (s64)(monotonic_now() - birth_of(task)) < NEWBORN_AGE_NS;
}

/* The same for as long as the thread is newborn, and 1 from then on. */
static __always_inline u32 draw_thread(const struct config *config, u64 task)
{
	u64 one_in = config->keeps_one_in.thread_changes;

	if (!is_thinned_newborn(config, task))
		return 1;
	u64 lot = mix(mix(0, task), birth_of(task)) >> 32;

	return lot * one_in >> 32 ? 0 : one_in;
}

/* For a sample or a wait, of which one in so many is wanted. */
static __always_inline u32 draw_to_keep(const struct config *config, u64 task, u32 one_in)
{
	u32 threads = draw_thread(config, task);

	return threads ? threads * draw(one_in / threads) : 0;
}
