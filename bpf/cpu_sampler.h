/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Runs on each CPU's timer, whichever thread that interrupts. */

enum stage { STAGE_WALK, STAGE_SEND, STAGE_COUNT };

AS_BYTES(walk);
BPF_PERCPU_ARRAY(timer_walks, struct walk_bytes, 1);
BPF_PROG_ARRAY(timer_stages, STAGE_COUNT);

static __always_inline struct walk *timer_walk(void)
{
	int zero = 0;

	return (void *)timer_walks.lookup(&zero);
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
	timer_stages.call(ctx, STAGE_WALK);
	count(COUNTER_SAMPLES_LOST);
	return 0;
}

int on_timer_walk(void *ctx)
{
	struct walk *walk = timer_walk();

	if (!walk)
		return 0;
	walk_some_frames(&walk->sample);
	int stage = walk->sample.outcome == STILL_WALKING ? STAGE_WALK : STAGE_SEND;

	timer_stages.call(ctx, stage);
	count(COUNTER_SAMPLES_LOST);
	return 0;
}

int on_timer_send(void *ctx)
{
	struct config *config = get_config();
	struct walk *walk = timer_walk();

	if (config && walk)
		send_sample(config, walk);
	return 0;
}
