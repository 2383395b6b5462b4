/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Matches the whole file name of a process's executable against the targets' globs. That is done
 * once, at the exec, and kept with the process's id. The agent does it for older processes.
 */

AS_BYTES(long_pattern);
BPF_ARRAY(long_patterns, struct long_pattern_bytes, MAX_PATTERNS);

/* Runs the automaton over bytes `from` to `to`. Past the name's end, the states stay as they are. */
static __always_inline u64 advance_states(const struct long_pattern *pattern, u64 states,
					  const u8 *name, int from, int to)
{
#pragma nounroll
	for (int i = from; i < to; i++) {
		s64 byte = name[i], negative_past_end = byte - 1;

		OPAQUE(negative_past_end);
		states = ((states << 1) & pattern->enter[byte]) |
			 (states & (pattern->stay | negative_past_end >> 63));
	}
	return states;
}

/* All ones unless the bits are 0. It has no branches, so the verifier sees one path. */
static __always_inline u64 mask_if_any(u64 bits)
{
	s64 negative_if_any = -bits;

	OPAQUE(negative_if_any);
	return (s64)(negative_if_any | bits) >> 63;
}

static __always_inline void judge_executable(u64 task, struct choice *choice)
{
	u64 file = kernel_u64(kernel_u64(task + OFFSET_task_struct__mm) + OFFSET_mm_struct__exe_file);
	u64 entry = kernel_u64(file + OFFSET_file__f_path + OFFSET_path__dentry);
	u64 text = kernel_u64(entry + OFFSET_dentry__d_name + OFFSET_qstr__name);
	u8 name[MAX_EXECUTABLE_NAME + 2] = {};
	struct { u64 whole, start, start_if_cut; } matched;

	if (bpf_probe_read_kernel_str(name, sizeof(name), (void *)text) <= 0)
		return;
	/* Zeroed by a failing read: from constants, the verifier would track every iteration apart. */
	bpf_probe_read_kernel(&matched, sizeof(matched), NULL);
#pragma nounroll
	for (int i = 0; i < pattern_room(); i++) {
		int index = i;
		struct long_pattern *pattern = (void *)long_patterns.lookup(&index);

		if (!pattern || !(pattern->accept | pattern->accept_if_cut))
			break;
		u64 states = advance_states(pattern, 1, name, 0, NAME_SIZE - 1);

		matched.start |= pattern->targets & mask_if_any(states & pattern->accept);
		matched.start_if_cut |= pattern->targets & mask_if_any(states & pattern->accept_if_cut);
		states = advance_states(pattern, states, name, NAME_SIZE - 1, MAX_EXECUTABLE_NAME);
		matched.whole |= pattern->targets & mask_if_any(states & pattern->accept);
	}
	if (name[MAX_EXECUTABLE_NAME])
		return;
	choice->executable_targets = matched.whole;
	choice->misled_targets = matched.start_if_cut & ~matched.start;
}

/* An exec renames the process just after it has changed the executable. This follows on_rename. */
int on_new_executable(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = ctx->args[0];
	struct config *config = get_config();
	struct choice choice = {};

	if (!config || !config->selects_process_names || leader_of(task) != task)
		return 0;
	u32 pid = visible_id(config, task);

	judge_executable(task, &choice);
	choice.start_ticks = start_ticks_of(task);
	struct choice *known = chosen_processes.lookup(&pid);

	if (known && known->start_ticks == choice.start_ticks) {
		known->executable_targets = choice.executable_targets;
		known->misled_targets = choice.misled_targets;
	} else if (pid && (choice.executable_targets | choice.misled_targets)) {
		if (chosen_processes.update(&pid, &choice))
			count(COUNTER_CHILDREN_LOST);
	}
	if (pid && choice.executable_targets) {
		/* In no target, so that the time that it has used up to now is left out. */
		struct clock clock = {};

		read_thread(task, &clock);
		describe_process(task, pid, &clock.thread.process);
		send_clock(config, &clock);
	}
	return 0;
}
