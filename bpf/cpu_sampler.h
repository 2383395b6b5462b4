/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Runs on each CPU's timer, whichever thread that interrupts. */

/* A runtime's stage is STAGE_RUNTIME plus its kind. */
enum stage { STAGE_WALK, STAGE_SEND, STAGE_RUNTIME, STAGE_COUNT = 8 };

AS_BYTES(walk);
AS_BYTES(notes);
BPF_PERCPU_ARRAY(timer_walks, struct walk_bytes, 1);
BPF_PERCPU_ARRAY(timer_notes, struct notes_bytes, 1);
BPF_PROG_ARRAY(timer_stages, STAGE_COUNT);

static __always_inline struct walk *timer_walk(void)
{
	int zero = 0;

	return (void *)timer_walks.lookup(&zero);
}

static __always_inline bool get_timer_context(struct context *context)
{
	int zero = 0;

	context->walk = timer_walk();
	if (!context->walk)
		return false;
	struct process_key *process = &context->walk->sample.thread.process;

	context->notes = (void *)timer_notes.lookup(&zero);
	if (!context->notes)
		return false;
	context->runtime = (void *)runtimes.lookup(process);
	return true;
}

static __always_inline int go_to_stage(void *ctx, int stage)
{
	timer_stages.call(ctx, stage);
	count(COUNTER_SAMPLES_LOST);
	return 0;
}

int on_timer(void *ctx)
{
	struct config *config = get_config();
	u64 task = bpf_get_current_task();

	if (!config)
		return 0;
	u32 pid = config->pid_namespace_level ? visible_id(config, leader_of(task)) :
						bpf_get_current_pid_tgid() >> 32;
	u64 targets = process_targets(config, task, pid);

	if (!targets)
		return 0;
	struct walk *walk = timer_walk();

	if (!walk)
		return 0;
	struct sample *sample = &walk->sample;

	identify(config, task, pid, targets, &sample->thread);
	if (!sample->thread.targets)
		return 0;
	sample->header.kind = RECORD_SAMPLE;
	sample->header.cpu = bpf_get_smp_processor_id();
	sample->header.time = bpf_ktime_get_ns();
	sample->weight = config->period_ns;

	long size = bpf_get_stack(ctx, sample->frames, MAX_KERNEL_FRAMES * sizeof(u64), 0);

	sample->kernel_frames = size > 0 ? (u64)size / sizeof(u64) : 0;
	/* These are the user's registers whether the timer hit user or kernel code. */
	walk->task = task;
	bpf_probe_read_kernel(walk->registers, sizeof(walk->registers),
			      (void *)bpf_task_pt_regs(bpf_get_current_task_btf()));
	begin_walk(walk);
	return go_to_stage(ctx, STAGE_WALK);
}

int on_timer_walk(void *ctx)
{
	struct context context;

	if (!get_timer_context(&context))
		return 0;
	walk_some_frames(&context);
	struct sample *sample = &context.walk->sample;

	if (sample->outcome == STILL_WALKING)
		return go_to_stage(ctx, STAGE_WALK);
	/* An interpreter's frames are on the heap, so they are collected after a miss too. */
	if (context.runtime && (sample->user_frames || sample->outcome >= OUTCOME_NO_MAPPING)) {
		int stage = STAGE_RUNTIME + context.runtime->kind;

		context.walk->runtime_calls = 0;
		timer_stages.call(ctx, stage);
	}
	return go_to_stage(ctx, STAGE_SEND);
}

static __always_inline int after_pass(void *ctx, const struct context *context, bool has_more)
{
	if (has_more && ++context->walk->runtime_calls < MAX_RUNTIME_CALLS)
		return go_to_stage(ctx, STAGE_RUNTIME + context->runtime->kind);
	return go_to_stage(ctx, STAGE_SEND);
}

int on_timer_v8(void *ctx)
{
	struct context context;

	if (!get_timer_context(&context) || !context.runtime)
		return go_to_stage(ctx, STAGE_SEND);
	return after_pass(ctx, &context, collect_v8(&context));
}

int on_timer_cpython(void *ctx)
{
	struct context context;

	if (!get_timer_context(&context) || !context.runtime)
		return go_to_stage(ctx, STAGE_SEND);
	return after_pass(ctx, &context, collect_cpython(&context));
}

int on_timer_send(void *ctx)
{
	struct config *config = get_config();
	struct context context;

	if (config && get_timer_context(&context))
		send_sample(config, &context);
	return 0;
}
