/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Runs on each CPU's timer, whichever thread that interrupts. */

#define STRANGER_SLOTS 64

/* By PID: a fingerprint of the process name and cgroup that no target was last found to want. */
BPF_PERCPU_ARRAY(strangers, u64, STRANGER_SLOTS);

/* Loads through the typed pointer cost far less than the helpers that judge a name or a cgroup. */
static __always_inline u64 name_and_cgroup(const struct config *config)
{
	char *task = (char *)bpf_get_current_task_btf();
	char *leader = *(char **)(task + OFFSET_task_struct__group_leader);
	u64 *name = (u64 *)(leader + OFFSET_task_struct__comm);
	u64 cgroup = config->selects_cgroups ? bpf_get_current_cgroup_id() : 0;

	return mix(mix(mix(config->generation, name[0]), name[1]), cgroup);
}

static __always_inline u64 current_targets(const struct config *config, u64 task, u32 pid)
{
	int slot = pid % STRANGER_SLOTS;
	u64 *stranger = NULL, fingerprint = 0;

	if (config->selects_process_names || config->selects_cgroups) {
		stranger = strangers.lookup(&slot);
		fingerprint = name_and_cgroup(config);
	}
	if ((!stranger || *stranger == fingerprint) && !chosen_processes.lookup(&pid))
		return 0;
	u64 targets = process_targets(config, task, pid);

	if (stranger && pid && !targets && fingerprint == name_and_cgroup(config))
		*stranger = fingerprint;
	return targets;
}

int on_timer(void *ctx)
{
	struct config *config = get_config();
	u64 task = bpf_get_current_task();

	if (!config)
		return 0;
	u32 pid = current_pid(config, task);
	u64 targets = current_targets(config, task, pid) & ~config->off_cpu_only_targets;

	if (!targets)
		return 0;
	struct walk *walk = cpu_walk();

	if (!walk)
		return 0;
	identify(config, task, pid, targets, &walk->sample.thread);
	u64 now = monotonic_now();
	u32 stands_for = draw_to_keep(config, task, config->keeps_one_in.samples);

	request_name_if_due(config, task, &walk->sample.thread, now, stands_for);
	if (!walk->sample.thread.targets || !stands_for)
		return 0;
	walk->sample.weight = config->period_ns * stands_for;
	if (is_over_budget(now)) {
		count_loss(walk->sample.thread.targets, LOSS_OVER_BUDGET);
		return 0;
	}
	return sample_current_task(ctx, FROM_TIMER, walk, now);
}

int on_timer_walk(void *ctx)
{
	return walk_stage(ctx, FROM_TIMER);
}

/* For each NAME that has collect_NAME: */
int on_timer_NAME(void *ctx)
{
	return runtime_stage(ctx, FROM_TIMER, RUNTIME_NAME);
}
/* End of each. */

int on_timer_send(void *ctx)
{
	return send_stage();
}
