/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Limits the time that taking stacks may use on each CPU. The kernel throttles a slow handler of a
 * hardware event, but nothing throttles one on a timer or a tracepoint.
 */

#define BUDGET_ONE_PART_IN 4 /* as kernel.perf_cpu_time_max_percent is by default */
#define BUDGET_BURST_NS 25000000
/* No stack takes longer. The rest is time in which a hypervisor held the CPU. */
#define BUDGET_LONGEST_CHARGE_NS 5000000

/* By then the CPU will have earned the time that it has spent. */
BPF_PERCPU_ARRAY(budget_paid_at, u64, 1);

static __always_inline bool is_over_budget(u64 now)
{
	int zero = 0;
	u64 *paid_at = budget_paid_at.lookup(&zero);

	return paid_at && *paid_at > now + BUDGET_BURST_NS * BUDGET_ONE_PART_IN;
}

static __always_inline void charge_budget(u64 began)
{
	int zero = 0;
	u64 *paid_at = budget_paid_at.lookup(&zero), spent = monotonic_now() - began;

	if (!paid_at)
		return;
	if (spent > BUDGET_LONGEST_CHARGE_NS)
		spent = BUDGET_LONGEST_CHARGE_NS;
	*paid_at = (*paid_at > began ? *paid_at : began) + spent * BUDGET_ONE_PART_IN;
}
