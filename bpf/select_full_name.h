/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The agent's verdicts on threads whose full names only it can read, from a runtime's structures.
 * A thread with no verdict is sampled, and the agent keeps or drops those samples.
 */

BPF_TABLE("lru_hash", struct process_key, u32, name_origins, 4096);
BPF_TABLE("lru_hash", struct thread_key, struct thread_verdict, thread_verdicts, 8192);

static __always_inline enum name_origin name_origin_of(struct process_key *process)
{
	u32 *source = name_origins.lookup(process);

	return source ? *source : NAME_ORIGIN_UNKNOWN;
}

static __always_inline u64 rejecting_targets(const struct config *config,
					     const struct thread_identity *thread)
{
	struct thread_key key = { thread->process, thread->tid };
	struct thread_verdict *verdict = thread_verdicts.lookup(&key);
	const u64 *name = (const u64 *)thread->thread_name;

	if (!verdict)
		return 0;
	u64 change = (verdict->kernel_name[0] ^ name[0]) | (verdict->kernel_name[1] ^ name[1]) |
		     (verdict->generation ^ config->generation);

	OPAQUE(change);
	return change ? 0 : verdict->rejecting_targets;
}
