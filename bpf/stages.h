/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A sample of the current task goes through stages, joined by tail calls. Those cannot mix program
 * types, so each stage is compiled for the timer and for the scheduler. The two can share their
 * state, because both run with interrupts off.
 */

/* A runtime's stage is STAGE_RUNTIME plus its kind. */
enum stage { STAGE_WALK, STAGE_SEND, STAGE_RUNTIME, STAGE_COUNT = STAGE_RUNTIME + RUNTIME_COUNT };
enum origin { FROM_TIMER, FROM_SWITCH };

AS_BYTES(walk);
AS_BYTES(notes);
/* One for each CPU, as many as the agent sets. A walk is too large for a per-CPU map. */
BPF_ARRAY(cpu_walks, struct walk_bytes, 1);
BPF_PERCPU_ARRAY(cpu_notes, struct notes_bytes, 1);
BPF_PROG_ARRAY(timer_stages, STAGE_COUNT);
BPF_PROG_ARRAY(switch_stages, STAGE_COUNT);

static __always_inline struct walk *cpu_walk(void)
{
	int cpu = bpf_get_smp_processor_id();

	return (void *)cpu_walks.lookup(&cpu);
}

static __always_inline bool get_context(struct context *context)
{
	int zero = 0;

	context->remote_task = NULL;
	context->walk = cpu_walk();
	if (!context->walk)
		return false;
	context->notes = (void *)cpu_notes.lookup(&zero);
	if (!context->notes)
		return false;
	context->runtime = runtime_in(context->walk);
	return true;
}

/* Returns only if there is no such stage. */
static __always_inline void try_stage(void *ctx, enum origin origin, int stage)
{
	if (origin == FROM_TIMER) {
		timer_stages.call(ctx, stage);
	} else {
		switch_stages.call(ctx, stage);
	}
}

static __always_inline int go_to_stage(void *ctx, enum origin origin, int stage)
{
	try_stage(ctx, origin, stage);
	struct walk *walk = cpu_walk();

	count_loss(walk ? walk->sample.thread.targets : 0, LOSS_RING_FULL);
	return 0;
}

/* The caller has filled in the sample's thread and weight. */
static __always_inline int sample_current_task(void *ctx, enum origin origin, struct walk *walk,
					       u64 now)
{
	long size = 0;

	/* A timer's context starts with the registers that it interrupted. */
	if (origin != FROM_TIMER || ((s64 *)ctx)[REGISTER_PC] < 0)
		size = bpf_get_stack(ctx, walk->sample.frames, MAX_KERNEL_FRAMES * sizeof(u64), 0);
	begin_sample(walk, bpf_get_current_task(), bpf_get_current_task_btf(), now, size);
	return go_to_stage(ctx, origin, STAGE_WALK);
}

/* Whether one more call would still leave one for sending. */
static __always_inline bool has_spare_call(const struct context *context)
{
	return context->remote_task || ++context->walk->tail_calls < MAX_TAIL_CALLS - 2;
}

/* Sends the first runtime's notes and makes ready for the pass of the second, if there is one. */
static __always_inline bool turn_to_second_runtime(const struct context *context)
{
	struct walk *walk = context->walk;
	const struct runtime *first = runtime_of(&walk->sample.thread.process);

	if (walk->is_at_second_runtime || !first || !first[1].known_since || !has_spare_call(context))
		return false;
	if (walk->note_words)
		send_notes(context);
	bpf_probe_read_kernel(&walk->runtime, sizeof(walk->runtime), first + 1);
	__builtin_memset(walk->cursor, 0, sizeof(walk->cursor));
	walk->note_words = walk->runtime_calls = 0;
	walk->is_at_second_runtime = 1;
	return true;
}

static __always_inline int finish_runtime(void *ctx, enum origin origin,
					  const struct context *context)
{
	if (turn_to_second_runtime(context))
		try_stage(ctx, origin, STAGE_RUNTIME + context->walk->runtime.kind);
	return go_to_stage(ctx, origin, STAGE_SEND);
}

static __always_inline int walk_stage(void *ctx, enum origin origin)
{
	struct context context;

	if (!get_context(&context))
		return 0;
	walk_some_frames(&context);
	struct sample *sample = &context.walk->sample;

	context.walk->tail_calls++;
	if (sample->outcome == STILL_WALKING)
		return go_to_stage(ctx, origin, STAGE_WALK);
	/* An interpreter's frames are on the heap, so they are collected after a miss too. */
	if (!context.runtime || !(sample->user_frames || sample->outcome >= OUTCOME_NO_MAPPING))
		return go_to_stage(ctx, origin, STAGE_SEND);
	try_stage(ctx, origin, STAGE_RUNTIME + context.runtime->kind);
	return finish_runtime(ctx, origin, &context);
}

/* One call of a runtime's pass. Returns whether to make another. */
static __always_inline bool collect(const struct context *context, enum runtime_kind kind)
{
	bool has_more = false;

	/* For each NAME that has collect_NAME: */
	if (kind == RUNTIME_NAME)
		has_more = collect_NAME(context);
	/* End of each. */
	return has_more && has_spare_call(context) &&
	       ++context->walk->runtime_calls < MAX_RUNTIME_CALLS * pieces_of_a_call(context);
}

static __always_inline int runtime_stage(void *ctx, enum origin origin, enum runtime_kind kind)
{
	struct context context;

	if (!get_context(&context) || !context.runtime)
		return go_to_stage(ctx, origin, STAGE_SEND);
	if (collect(&context, kind))
		return go_to_stage(ctx, origin, STAGE_RUNTIME + kind);
	return finish_runtime(ctx, origin, &context);
}

static __always_inline int send_stage(void)
{
	struct config *config = get_config();
	struct context context;

	if (!config || !get_context(&context))
		return 0;
	send_sample(config, &context);
	charge_budget(context.walk->sample.header.time);
	return 0;
}
