/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tells the agent what only the kernel knows about it. The agent runs this program itself. */

BPF_ARRAY(facts, struct agent_facts, 1);

int describe_agent(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = bpf_get_current_task(), fd = ctx->args[0];
	int zero = 0;
	struct agent_facts *found = facts.lookup(&zero);

	if (!found)
		return 0;
	u64 pid = kernel_u64(task + OFFSET_task_struct__thread_pid);
	u64 level = kernel_u32(pid + OFFSET_pid__level);
	u64 files = kernel_u64(task + OFFSET_task_struct__files);
	u64 table = kernel_u64(kernel_u64(files + OFFSET_files_struct__fdt) + OFFSET_fdtable__fd);

	found->pid_namespace_level = level;
	found->pid_namespace =
		kernel_u64(pid + OFFSET_pid__numbers + level * SIZE_upid + OFFSET_upid__ns);
	found->exec_count = kernel_u64(task + OFFSET_task_struct__self_exec_id);
	found->inode = kernel_u64(kernel_u64(table + fd * sizeof(u64)) + OFFSET_file__f_inode);
	return 0;
}
