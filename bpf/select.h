/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Decides which targets a thread belongs to, at this instant. */

BPF_HASH(chosen_processes, u32, struct choice, 16384);
BPF_HASH(chosen_threads, u32, struct choice, 4096);

/* The targets that want the task's process. For any other task, this is all that runs. */
static __always_inline u64 process_targets(const struct config *config, u64 task, u32 pid)
{
	struct choice *choice = chosen_processes.lookup(&pid);
	u64 targets = 0, misled = 0;

	if (!pid)
		return 0;
	if (choice && choice->start_ticks == start_ticks_of(leader_of(task))) {
		targets = choice->targets | choice->executable_targets;
		misled = choice->misled_targets;
	}
	if (config->selects_process_names) {
		struct verdict verdict;

		judge_name(config, leader_of(task) + OFFSET_task_struct__comm, &verdict);
		targets |= verdict.process_targets & ~misled;
	}
	if (config->selects_cgroups)
		targets |= cgroup_targets(config, task);
	return targets;
}

static __always_inline u64 narrow_to_thread(const struct config *config, u64 task,
					    struct thread_identity *thread, u64 targets)
{
	struct verdict verdict = {};
	u32 tid = thread->tid;

	if (targets & config->name_testing_targets) {
		if (name_origin_of(&thread->process) == NAME_ORIGIN_KERNEL) {
			judge_name(config, task + OFFSET_task_struct__comm, &verdict);
		} else {
			verdict.thread_targets = config->thread_glob_targets;
			verdict.excluding_targets = rejecting_targets(config, thread);
		}
	}
	u64 wanted = verdict.thread_targets | ~config->narrowed_targets;

	if (config->selects_thread_ids) {
		struct choice *choice = chosen_threads.lookup(&tid);

		if (choice && choice->start_ticks == start_ticks_of(task))
			wanted |= choice->targets;
	}
	return targets & wanted & ~verdict.excluding_targets;
}

static __always_inline void describe_process(u64 task, u32 pid, struct process_key *process)
{
	process->start_ns = start_ns_of(leader_of(task));
	process->pid = pid;
	process->exec_count = kernel_u64(task + OFFSET_task_struct__self_exec_id);
}

/* Describes a thread whose process `targets` want. `thread->targets` may still end up 0. */
static __always_inline void identify(const struct config *config, u64 task, u32 pid, u64 targets,
				     struct thread_identity *thread)
{
	u64 leader = leader_of(task);

	describe_process(task, pid, &thread->process);
	thread->tid = visible_id(config, task);
	thread->container = targets & config->following_targets ? container_of_task(task) : 0;
	read_name(thread->process_name, leader + OFFSET_task_struct__comm);
	read_name(thread->thread_name, task + OFFSET_task_struct__comm);
	thread->targets = narrow_to_thread(config, task, thread, targets);

	struct choice *choice = chosen_processes.lookup(&pid);

	if (choice && choice->launcher_exec_count == thread->process.exec_count + 1)
		thread->targets = 0;
}

static __always_inline void follow_child(const struct config *config, u64 parent, u64 child)
{
	if (!config->descendant_targets && !config->selects_process_names)
		return;
	u32 parent_pid = visible_id(config, leader_of(parent));
	struct choice choice = {};

	if (config->descendant_targets)
		choice.targets = process_targets(config, parent, parent_pid) & config->descendant_targets;
	struct choice *inherited = chosen_processes.lookup(&parent_pid);

	if (inherited && inherited->start_ticks == start_ticks_of(leader_of(parent))) {
		choice.executable_targets = inherited->executable_targets;
		choice.misled_targets = inherited->misled_targets;
	}
	if (!(choice.targets | choice.executable_targets | choice.misled_targets))
		return;
	u32 pid = visible_id(config, child);

	choice.start_ticks = start_ticks_of(child);
	if (chosen_processes.update(&pid, &choice))
		count(COUNTER_CHILDREN_LOST);
}

static __always_inline void forget_process(const struct process_key *process)
{
	u32 pid = process->pid;
	struct choice *choice = chosen_processes.lookup(&pid);

	if (choice && choice->start_ticks == process->start_ns / NANOSECONDS_PER_TICK)
		chosen_processes.delete(&pid);
}
