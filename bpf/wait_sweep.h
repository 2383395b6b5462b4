/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Finds the waits that are still going on, and takes the stack of any that has none: it began
 * before sampling did, or was not chosen and has turned out long.
 *
 * This iterator runs in the agent's thread, and may sleep. That lets it read another task's
 * memory, but rules out tail calls and the prefix trie. So it sends a copy of the stack, and
 * asks to see the same task again where a stage would have made a tail call.
 */

#define LONG_WAIT_NS 10000000
#define RWSEM_WRITER_OR_WAITERS 3 /* kernel/locking/rwsem.c */
#define NEXT_TASK 0
#define SAME_TASK_AGAIN 1

BPF_ARRAY(sweep_states, struct sweep_state, 1);
BPF_ARRAY(sweep_walks, struct walk_bytes, 1);
BPF_ARRAY(sweep_notes, struct notes_bytes, 1);

static __always_inline bool is_on_cpu(u64 task)
{
	u8 on_cpu;

	bpf_probe_read_kernel(&on_cpu, sizeof(on_cpu), (void *)(task + OFFSET_task_struct__on_cpu));
	return on_cpu;
}

/* Reading its memory would then wait for a thread that may be stuck on a mount. */
static __always_inline bool is_memory_locked(u64 task)
{
	u64 lock = kernel_u64(task + OFFSET_task_struct__mm) + OFFSET_mm_struct__mmap_lock;

	if (!HAS_rw_semaphore__count)
		return false; /* a real-time kernel */
	return kernel_u64(lock + OFFSET_rw_semaphore__count) & RWSEM_WRITER_OR_WAITERS;
}

/* A stack that was taken before the process's runtime was known is taken again. */
static __always_inline bool needs_stack(const struct wait_span *span, struct process_key *process)
{
	const struct runtime *runtime = runtime_of(process);

	return span->kind != WAIT_UNBORN && span->captured_at <= (runtime ? runtime->known_since : 0);
}

/*
 * Under the agent's budget, a long wait gets a new draw for the time after each report, or it would
 * be left out for good. One that was left out so far counts from now.
 */
static __always_inline void draw_again(const struct config *config, u64 task, struct waiter *waiter,
				       u64 now)
{
	waiter->will_stand_for = draw_to_keep(config, task, config->keeps_one_in.waits);
	if (!waiter->span.stands_for && waiter->will_stand_for) {
		waiter->span.stands_for = waiter->will_stand_for;
		waiter->span.since = now;
		waiter->span.captured_at = waiter->span.rarity = 0;
	}
}

/* Returns whether it needs another call. */
static __always_inline bool capture(const struct config *config, struct sweep_state *state,
				    struct context *context, u64 task, struct waiter *waiter)
{
	struct walk *walk = context->walk;
	struct sample *sample = &walk->sample;

	if (state->task != task) {
		state->task = task;
		state->since = waiter->span.since;
		sample->weight = 0;
		long size = bpf_get_task_stack(context->remote_task, sample->frames,
					       MAX_KERNEL_FRAMES * sizeof(u64), 0);

		begin_sample(walk, task, context->remote_task, monotonic_now(), size);
		sample->header.cpu = -1; /* the agent may move, and other samples come between */
		if (sample->outcome == STILL_WALKING)
			sample->outcome = OUTCOME_FOR_AGENT;
	}
	context->runtime = runtime_in(walk);
	if (context->runtime && sample->outcome >= OUTCOME_NO_MAPPING) {
		begin_runtime_walk(context);
		/* For each NAME that has collect_NAME: */
		if (context->runtime->kind == RUNTIME_NAME && collect(context, RUNTIME_NAME))
			return true;
		/* End of each. */
		if (turn_to_second_runtime(context))
			return true;
	}
	state->task = 0;
	send_sample(config, context);
	/* If the thread has run meanwhile, the copy is torn. No wait will refer to it. */
	if (waiter->span.since == state->since && !is_on_cpu(task))
		waiter->span.captured_at = sample->header.time;
	return false;
}

int sweep_waits(unsigned long long *ctx)
{
	struct context context = { .remote_task = (void *)ctx[1] };
	u64 task = ctx[1], now = monotonic_now();
	struct config *config = get_config();
	int zero = 0;
	struct sweep_state *state = sweep_states.lookup(&zero);

	if (!context.remote_task || !config || !state)
		return NEXT_TASK;
	context.walk = (void *)sweep_walks.lookup(&zero);
	if (!context.walk)
		return NEXT_TASK;
	context.notes = (void *)sweep_notes.lookup(&zero);
	if (!context.notes)
		return NEXT_TASK;
	bpf_probe_read_kernel(&task, sizeof(task), &task);
	struct thread_identity *thread = &context.walk->sample.thread;
	u32 pid = visible_id(config, leader_of(task));
	u64 targets = process_targets(config, task, pid) & config->wait_targets;

	if (!targets || is_on_cpu(task))
		return NEXT_TASK;
	/* Only once, and by way of a map: old verifiers would walk the rest for each way through it. */
	identify(config, task, pid, targets, thread);
	asm volatile("" ::: "memory");
	if (!thread->targets)
		return NEXT_TASK;
	u32 task_state = kernel_u32(task + OFFSET_task_struct____state);
	struct waiter *waiter = task_state & TASK_DEAD ? NULL : get_waiter(task, targets);

	if (!waiter)
		return NEXT_TASK;
	if (!waiter->span.since && state->adopts_since)
		begin_wait(config, task, waiter, state->adopts_since, kind_of_wait(task_state));
	if (!waiter->span.since || waiter->span.since > now)
		return NEXT_TASK;
	if (state->reports_all && state->task != task)
		draw_again(config, task, waiter, now);
	asm volatile("" ::: "memory");
	if (!waiter->span.stands_for)
		return NEXT_TASK;

	bool is_long = state->reports_all || now - waiter->span.since > LONG_WAIT_NS;

	if (is_long && needs_stack(&waiter->span, &thread->process) && !is_memory_locked(task)) {
		if (state->task != task && ring_bytes_used() > config->ring_size / 2) {
			state->deferred++;
			return NEXT_TASK;
		}
		if (capture(config, state, &context, task, waiter))
			return SAME_TASK_AGAIN;
		if (!waiter->span.captured_at)
			return NEXT_TASK;
		waiter->span.rarity = 1;
	}
	state->task = 0;
	if (state->reports_all) {
		waiter->span.rarity = 1;
		struct wait wait = { .thread = *thread, .span = waiter->span };

		wait.header.time = monotonic_now();
		if (wait.span.since)
			send_wait(config, &wait);
		waiter->span.stands_for = waiter->will_stand_for;
	}
	return NEXT_TASK;
}
