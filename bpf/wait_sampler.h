/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Times every wait of the chosen threads, and takes the stacks of some.
 *
 * A stack can be taken only at switch-out, before the wait's length is known. So each site (a
 * thread, pc and sp) has its first waits of every second taken for certain, and later ones by
 * chance. At switch-in, a wait that was certain is reported with its length. The others run a
 * clock of their own, and are reported when it ticks. It does so once in each period, at a random
 * point, so that it cannot fall into step with the program.
 */

#define CERTAIN_PER_SITE 50 /* a second, on each CPU */
#define CERTAIN_PER_CPU 500
#define SITE_BITS 10

#define TASK_UNINTERRUPTIBLE 0x2
#define TASK_DEAD 0x80
#define TASK_NOLOAD 0x400

struct waiter {
	struct wait_span span;
	u64 clock_ns; /* how far its clock is into a period */
	u64 tick_ns; /* where in that period the clock ticks */
	u64 will_stand_for; /* the draw of the sweep that is reporting it */
};

struct site_count {
	u64 key;
	u64 count;
};

BPF_HASH(waiters, u64, struct waiter, 65536);
/* Both halves of a switch use one time, or the gap between them would be nobody's. */
BPF_PERCPU_ARRAY(switch_times, u64, 1);
/* The last entry counts for the CPU as a whole. */
BPF_PERCPU_ARRAY(site_counts, struct site_count, (1 << SITE_BITS) + 1);

static __always_inline u32 kind_of_wait(u32 state)
{
	if (!state)
		return WAIT_RUNNABLE;
	/* Idle kernel threads are uninterruptible too, but add nothing to the load. */
	if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE)
		return WAIT_UNINTERRUPTIBLE;
	return WAIT_SLEEPING;
}

static __always_inline struct waiter *get_waiter(u64 task, u64 targets)
{
	struct waiter *waiter = waiters.lookup(&task);

	if (waiter)
		return waiter;
	struct config *config = get_config();
	struct waiter fresh = {};

	if (!config)
		return NULL;
	fresh.tick_ns = bpf_get_prandom_u32() % config->period_ns;
	waiters.insert(&task, &fresh);
	waiter = waiters.lookup(&task);
	if (!waiter)
		count_loss(targets, LOSS_WAIT_LOST);
	return waiter;
}

static __always_inline void begin_wait(const struct config *config, u64 task, struct waiter *waiter,
				       u64 now, u32 kind)
{
	u16 stands_for = draw_to_keep(config, task, config->keeps_one_in.waits);

	waiter->span = (struct wait_span){ .since = now, .kind = kind, .stands_for = stands_for };
}

/* Counts one more in this second. Returns 1 up to the allowance, and then ever more. */
static __always_inline u64 rarity_after(int slot, u64 key, u64 allowance)
{
	struct site_count *site_count = site_counts.lookup(&slot);

	if (!site_count)
		return 1;
	if (site_count->key != key)
		*site_count = (struct site_count){ .key = key };
	return site_count->count++ / allowance + 1;
}

/* Returns N if this wait was the one in N to be chosen, and 0 if it was not chosen. */
static __always_inline u32 draw_lots(u64 site, u64 now)
{
	u64 window = now >> SECOND_SHIFT;
	u64 rarity = rarity_after(site >> (64 - SITE_BITS), site + window, CERTAIN_PER_SITE);

	if (rarity > 1 && bpf_get_prandom_u32() % rarity)
		return 0;
	u64 overall = rarity_after(1 << SITE_BITS, window, CERTAIN_PER_CPU);

	return bpf_get_prandom_u32() % overall ? 0 : rarity * overall;
}

static __always_inline void send_wait(const struct config *config, struct wait *wait)
{
	u64 flags = wakeup_flag(config, false);

	wait->header.kind = RECORD_WAIT;
	if (records.ringbuf_output(wait, sizeof(*wait), flags))
		count_loss(wait->thread.targets, LOSS_WAIT_LOST);
}

/* Returns how often the clock ticked. */
static __always_inline u64 run_clock(struct waiter *waiter, u64 length, u64 period)
{
	u64 had_ticked = waiter->tick_ns < waiter->clock_ns;
	u64 periods = (waiter->clock_ns + length) / period;

	waiter->clock_ns = (waiter->clock_ns + length) % period;
	if (periods)
		waiter->tick_ns = bpf_get_prandom_u32() % period;
	return periods - had_ticked + (waiter->tick_ns < waiter->clock_ns);
}

static __always_inline void end_wait(const struct config *config, u64 task, u64 now)
{
	struct waiter *waiter = waiters.lookup(&task);

	if (!waiter || !waiter->span.since)
		return;
	u64 weight = 0;

	if (waiter->span.rarity != 1 && waiter->span.stands_for)
		weight = run_clock(waiter, now - waiter->span.since, config->period_ns) * config->period_ns;
	if ((weight || waiter->span.rarity) && waiter->span.stands_for) {
		struct wait wait = { .span = waiter->span, .weight = weight, .is_final = true };
		u32 pid = visible_id(config, leader_of(task));
		u64 targets = process_targets(config, task, pid) & config->wait_targets;

		wait.header.time = now;
		identify(config, task, pid, targets, &wait.thread);
		send_wait(config, &wait);
	}
	waiter->span.since = 0;
}

/* It runs first. It is a program of its own because old verifiers cannot follow both halves in one. */
int on_switch_in(struct bpf_raw_tracepoint_args *ctx)
{
	u64 next = ctx->args[2];
	struct config *config = get_config();
	int zero = 0;
	u64 *now = switch_times.lookup(&zero);

	if (!config || !now)
		return 0;
	*now = monotonic_now();
	end_wait(config, next, *now);
	return 0;
}

int on_switch(struct bpf_raw_tracepoint_args *ctx)
{
	u64 is_preempted = ctx->args[0] & 0xff, task = ctx->args[1];
	struct config *config = get_config();

	if (!config)
		return 0;
	u32 pid = current_pid(config, task);
	u64 targets = process_targets(config, task, pid) & config->wait_targets;
	struct walk *walk = cpu_walk();

	if (!targets || !walk)
		return 0;
	identify(config, task, pid, targets, &walk->sample.thread);
	if (!walk->sample.thread.targets)
		return 0;
	int zero = 0;
	u64 *switch_time = switch_times.lookup(&zero);

	if (!switch_time)
		return 0;
	u64 now = *switch_time;
	/* Not the task's own field, which a waker on another CPU may have changed by now. */
	u32 state = is_preempted ? 0 : ctx->args[3];
	struct waiter *waiter = state & TASK_DEAD ? NULL : get_waiter(task, targets);

	if (!waiter)
		return 0;
	u64 registers = (u64)task_pt_regs(bpf_get_current_task_btf());
	u64 saved[REGISTER_SP > REGISTER_PC ? REGISTER_SP - REGISTER_PC + 1 : 2];
	u64 first = REGISTER_SP > REGISTER_PC ? REGISTER_PC : REGISTER_SP;

	/* One read gets the pc and the stack pointer. */
	bpf_probe_read_kernel(&registers, sizeof(registers), &registers);
	bpf_probe_read_kernel(saved, sizeof(saved), (void *)(registers + first * sizeof(u64)));
	begin_wait(config, task, waiter, now, kind_of_wait(state));
	waiter->span.site =
		mix(mix(task + state, saved[REGISTER_PC - first]), saved[REGISTER_SP - first]);
	if (!waiter->span.stands_for)
		return 0;
	/* The wait is timed even without its stack. If it turns out long, a sweep takes that. */
	if (config->leaves_stacks_to_sweeps || ring_bytes_used() > config->ring_size / 2 ||
	    is_over_budget(now))
		return 0;
	waiter->span.rarity = draw_lots(waiter->span.site, now);
	if (!waiter->span.rarity)
		return 0;
	waiter->span.captured_at = now;
	walk->sample.weight = 0;
	return sample_current_task(ctx, FROM_SWITCH, walk, now);
}

int on_wakeup(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = ctx->args[0];
	struct waiter *waiter = waiters.lookup(&task);

	if (waiter && !waiter->span.ready_at)
		waiter->span.ready_at = monotonic_now();
	return 0;
}

/* A new thread waits for a CPU before it has any stack. */
int on_first_wakeup(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = ctx->args[0];
	struct config *config = get_config();

	if (!config)
		return 0;
	/* Whether the thread itself is wanted is tested when the wait ends. */
	u32 pid = visible_id(config, leader_of(task));
	u64 targets = process_targets(config, task, pid) & config->wait_targets;
	struct waiter *waiter = targets ? get_waiter(task, targets) : NULL;

	if (waiter)
		begin_wait(config, task, waiter, monotonic_now(), WAIT_UNBORN);
	return 0;
}

int on_waiter_free(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = ctx->args[0];

	waiters.delete(&task);
	return 0;
}

int on_switch_walk(void *ctx)
{
	return walk_stage(ctx, FROM_SWITCH);
}

/* For each NAME that has collect_NAME: */
int on_switch_NAME(void *ctx)
{
	return runtime_stage(ctx, FROM_SWITCH, RUNTIME_NAME);
}
/* End of each. */

int on_switch_send(void *ctx)
{
	return send_stage();
}
