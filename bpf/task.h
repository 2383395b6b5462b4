/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reading kernel structures. at_load.h tells where each OFFSET_* comes from. */

/* Hides a value from the optimiser, which would turn arithmetic back into branches. */
#define OPAQUE(value) asm volatile("" : "+r"(value))

/* bcc builds a printer and a parser for each map's value, which takes a second for a large one. */
#define AS_BYTES(name) \
	struct name##_bytes { char bytes[sizeof(struct name)]; }

#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL

/* Adds a word to a hash, as kernel/hashing.py does. */
static __always_inline u64 mix(u64 hash, u64 word)
{
	hash = (hash ^ word) * HASH_MULTIPLIER;
	return hash ^ (hash >> 32);
}

static __always_inline u64 kernel_u64(u64 address)
{
	u64 value;

	bpf_probe_read_kernel(&value, sizeof(value), (void *)address);
	return value;
}

static __always_inline u32 kernel_u32(u64 address)
{
	u32 value;

	bpf_probe_read_kernel(&value, sizeof(value), (void *)address);
	return value;
}

/* At most `limit` less one, a power of two. No branch: old verifiers take each path of each lap. */
static __always_inline u64 clamp_below(u64 size, u64 limit)
{
	s64 negative_if_over = limit - 1 - size;

	OPAQUE(negative_if_over);
	size |= negative_if_over >> 63;
	OPAQUE(size);
	return size & (limit - 1);
}

/* For a number that is both tested and added. LLVM 11 crashes if it extends one in two ways. */
static __always_inline s64 widened(s64 number)
{
	OPAQUE(number);
	return number;
}

/* Old kernels leave the tail of an earlier name after the terminator. */
static __always_inline void read_name(char *name, u64 address)
{
	__builtin_memset(name, 0, NAME_SIZE);
	bpf_probe_read_kernel_str(name, NAME_SIZE, (void *)address);
}

static __always_inline u64 leader_of(u64 task)
{
	return kernel_u64(task + OFFSET_task_struct__group_leader);
}

/* All times are those that the agent sees, which may be in a time namespace. */
static __always_inline u64 monotonic_now(void)
{
	return bpf_ktime_get_ns() + LOADED_MONOTONIC_OFFSET;
}

static __always_inline u64 birth_of(u64 task)
{
	return kernel_u64(task + OFFSET_task_struct__start_time) + LOADED_MONOTONIC_OFFSET;
}

/* It moves only at ticks and context switches. */
static __always_inline u64 cpu_time_of(u64 task)
{
	return kernel_u64(task + OFFSET_task_struct__se + OFFSET_sched_entity__sum_exec_runtime);
}

/* Like the birth, but on the clock that /proc uses, which runs on through a suspend. */
static __always_inline u64 start_ns_of(u64 task)
{
	return kernel_u64(task + OFFSET_task_struct__start_boottime) + LOADED_BOOT_OFFSET;
}

static __always_inline u64 start_ticks_of(u64 task)
{
	return start_ns_of(task) / NANOSECONDS_PER_TICK;
}

/* The task's id as the agent sees it, or 0 if it is outside the agent's PID namespace. */
static __always_inline u32 visible_id(const struct config *config, u64 task)
{
	if (!config->pid_namespace_level)
		return kernel_u32(task + OFFSET_task_struct__pid);

	u64 pid = kernel_u64(task + OFFSET_task_struct__thread_pid);
	u64 upid = pid + OFFSET_pid__numbers + config->pid_namespace_level * SIZE_upid;

	if (kernel_u32(pid + OFFSET_pid__level) < config->pid_namespace_level ||
	    kernel_u64(upid + OFFSET_upid__ns) != config->pid_namespace)
		return 0;
	return kernel_u32(upid + OFFSET_upid__nr);
}

static __always_inline u32 current_pid(const struct config *config, u64 current)
{
	if (config->pid_namespace_level)
		return visible_id(config, leader_of(current));
	return bpf_get_current_pid_tgid() >> 32;
}
