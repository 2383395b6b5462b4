/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Runs on each CPU's timer, whichever thread that interrupts. */

int on_timer(void *ctx)
{
	struct config *config = get_config();
	u64 task = bpf_get_current_task();

	if (!config)
		return 0;
	u32 pid = current_pid(config, task);
	u64 targets = process_targets(config, task, pid) & ~config->off_cpu_only_targets;

	if (!targets)
		return 0;
	struct walk *walk = cpu_walk();

	if (!walk)
		return 0;
	identify(config, task, pid, targets, &walk->sample.thread);
	if (!walk->sample.thread.targets)
		return 0;
	walk->sample.weight = config->period_ns;
	return sample_current_task(ctx, FROM_TIMER, walk, bpf_ktime_get_ns());
}

int on_timer_walk(void *ctx)
{
	return walk_stage(ctx, FROM_TIMER);
}

int on_timer_cpython(void *ctx)
{
	return runtime_stage(ctx, FROM_TIMER, RUNTIME_CPYTHON);
}

int on_timer_v8(void *ctx)
{
	return runtime_stage(ctx, FROM_TIMER, RUNTIME_V8);
}

int on_timer_send(void *ctx)
{
	return send_stage();
}
