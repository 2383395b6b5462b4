/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The settings that the agent writes, and the ring and counters that it reads. */

BPF_ARRAY(settings, struct config, 1);
BPF_ARRAY(counters, u64, COUNTER_COUNT);
BPF_RINGBUF_OUTPUT(records, 16); /* the agent sets the real size */

static __always_inline struct config *get_config(void)
{
	int zero = 0;

	return settings.lookup(&zero);
}

static __always_inline void count(int counter)
{
	u64 *value = counters.lookup(&counter);

	if (value)
		__sync_fetch_and_add(value, 1);
}

/* bcc 0.26 has no ringbuf_query, so borrow a call that it does rewrite, and swap the helper. */
#define bpf_ringbuf_reserve(ring, question, flags) bpf_ringbuf_query(ring, question)
static __always_inline u64 ring_bytes_used(void)
{
	return (u64)records.ringbuf_reserve(BPF_RB_AVAIL_DATA);
}
#undef bpf_ringbuf_reserve

/* The agent drains on a timer. Waking it costs more than a sample, so it needs a reason. */
static __always_inline u64 wakeup_flag(const struct config *config, bool urgent)
{
	if (urgent || ring_bytes_used() > config->ring_size / 8)
		return BPF_RB_FORCE_WAKEUP;
	return BPF_RB_NO_WAKEUP;
}
