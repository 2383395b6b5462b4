/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Passes on to a forked child what is known of its parent: it may be gone before the agent looks. */

static __always_inline void pass_on_program(const struct config *config, u64 parent, u64 child)
{
	struct process_key from, to;

	describe_process(parent, visible_id(config, leader_of(parent)), &from);
	struct address_space *space = address_space_of(&from);

	if (!space)
		return;
	struct address_space copy = *space;
	struct runtimes_bytes *runtime = (void *)runtime_of(&from);

	describe_process(child, visible_id(config, child), &to);
	copy.perf_map_inode = 0; /* a child writes a map of its own */
	inherited_spaces.update(&to, &copy);
	if (runtime)
		inherited_runtimes.update(&to, runtime);
}

int on_fork(struct bpf_raw_tracepoint_args *ctx)
{
	u64 parent = ctx->args[0], child = ctx->args[1];
	struct config *config = get_config();

	if (!config)
		return 0;
	send_predecessor(config, child);
	if (leader_of(child) != child) {
		request_name_at_birth(config, child);
		return 0;
	}
	follow_child(config, parent, child);
	pass_on_program(config, parent, child);
	return 0;
}
