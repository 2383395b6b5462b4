/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Reads the kernel's CPU accounting whenever a thread's identity ends, and on request. */

struct reading {
	u64 task;
	u64 cpu_ns;
};

/* What is kept of a thread whose renames are thinned. */
struct renames {
	s64 born;
	u64 cpu_ns; /* at the latest */
	struct times skipped; /* at the latest that was left out */
};

BPF_HASH(exiting, u64, struct clock, 16384);
BPF_HASH(thinned_renames, u64, struct renames, 16384);
BPF_PERCPU_ARRAY(last_rename, struct reading, 1);

static __always_inline void read_times(u64 task, struct times *times)
{
	times->cpu_ns = cpu_time_of(task);
	if (!HAS_sched_info__run_delay || !HAS_sched_info__pcount)
		return;
	times->runqueue_ns =
		kernel_u64(task + OFFSET_task_struct__sched_info + OFFSET_sched_info__run_delay);
	times->stints = kernel_u32(task + OFFSET_task_struct__sched_info + OFFSET_sched_info__pcount);
}

/* An exec can give a thread its leader's earlier birth. A later one means another thread. */
static __always_inline struct renames *renames_of(u64 task, s64 born)
{
	struct renames *renames = thinned_renames.lookup(&task);

	return renames && renames->born >= born ? renames : NULL;
}

/* All of a reading but the thread's identity. */
static __always_inline void read_thread(u64 task, struct clock *clock)
{
	clock->header.kind = RECORD_CLOCK;
	clock->header.time = monotonic_now();
	clock->task = task;
	clock->born = birth_of(task);
	clock->stands_for = 1;
	read_times(task, &clock->times);

	struct renames *renames = renames_of(task, clock->born);

	if (renames)
		clock->skipped = renames->skipped;
}

/*
 * Threads outside the set are read too, if their process is wanted: they may rename themselves
 * into it, and the agent must know what they had used by then.
 */
static __always_inline bool read_clock(const struct config *config, u64 task, bool wanted_anyway,
				       struct clock *clock)
{
	u32 pid = visible_id(config, leader_of(task));
	u64 targets = process_targets(config, task, pid);

	if (!targets && !wanted_anyway)
		return false;
	read_thread(task, clock);
	identify(config, task, pid, targets, &clock->thread);
	return true;
}

static __always_inline void send_clock(const struct config *config, struct clock *clock)
{
	u64 flags = wakeup_flag(config, false);

	if (clock->stands_for && records.ringbuf_output(clock, sizeof(*clock), flags))
		count(COUNTER_CLOCKS_LOST);
}

/*
 * A kernel may free a task without running on_free. The reading from its exit is then sent when
 * another task turns up at its address, and before any reading of that one.
 */
static __always_inline void send_predecessor(const struct config *config, u64 task)
{
	struct clock *clock = exiting.lookup(&task);

	if (!clock || clock->born == birth_of(task))
		return;
	send_clock(config, clock);
	exiting.delete(&task);
}

/* If the reading is left out, later ones say so: its time must not go to the thread's next name. */
static __always_inline u32 draw_rename(const struct config *config, u64 task,
				       const struct clock *clock)
{
	struct renames *last = renames_of(task, clock->born);
	struct renames next = { clock->born, clock->times.cpu_ns, clock->skipped };
	u32 stands_for = 1;

	if (is_thinned_newborn(config, task))
		stands_for = draw_thread(config, task);
	else if (last && is_brief(config, next.cpu_ns - last->cpu_ns))
		stands_for = draw(config->keeps_one_in.thread_changes);
	if (!stands_for)
		next.skipped = clock->times;
	return thinned_renames.update(&task, &next) ? 1 : stands_for;
}

/* Runs while the task still has its old name. An exec is a rename too. */
int on_rename(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = ctx->args[0], new_name = ctx->args[1];
	int zero = 0;
	struct config *config = get_config();
	struct reading *last = last_rename.lookup(&zero);
	struct verdict verdict = {};
	struct clock clock = {};

	if (!config || !last)
		return 0;
	if (config->selects_process_names)
		judge_name(config, new_name, &verdict);
	if (!read_clock(config, task, verdict.process_targets, &clock))
		return 0;
	/* The time moves only at ticks and switches, so a storm of renames has little to say. */
	if (last->task == task && last->cpu_ns == clock.times.cpu_ns)
		return 0;
	last->task = task;
	last->cpu_ns = clock.times.cpu_ns;
	if (thins_threads(config))
		clock.stands_for = draw_rename(config, task, &clock);
	send_clock(config, &clock);
	return 0;
}

/* The last moment at which a task can be identified. Its time is still up to a tick stale. */
int on_exit(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = ctx->args[0];
	struct config *config = get_config();
	struct clock clock = {};

	if (!config)
		return 0;
	if (!read_clock(config, task, false, &clock)) {
		/* It may have an entry that only keeps a cut pattern from taking it. */
		if (config->selects_process_names && leader_of(task) == task) {
			describe_process(task, visible_id(config, task), &clock.thread.process);
			forget_process(&clock.thread.process);
		}
		return 0;
	}
	clock.is_final = true;
	clock.stands_for = draw_thread(config, task);
	send_predecessor(config, task);
	if (exiting.update(&task, &clock))
		send_clock(config, &clock);
	return 0;
}

int on_free(struct bpf_raw_tracepoint_args *ctx)
{
	u64 task = ctx->args[0];
	struct config *config = get_config();

	if (!config)
		return 0;
	send_predecessor(config, task);
	thinned_renames.delete(&task);
	struct clock *clock = exiting.lookup(&task);

	if (!clock)
		return 0;
	read_times(task, &clock->times);
	send_clock(config, clock);
	/* A leader is freed last, unless another thread's exec took over its id. */
	if (clock->thread.tid == clock->thread.process.pid &&
	    kernel_u32(task + OFFSET_task_struct__pid) == kernel_u32(task + OFFSET_task_struct__tgid))
		forget_process(&clock->thread.process);
	exiting.delete(&task);
	return 0;
}

/* A task iterator. Its context holds the iterator's state, which starts with the file, and a task. */
int sweep(unsigned long long *ctx)
{
	void **state = (void **)ctx[0];
	u64 task = ctx[1];
	struct config *config = get_config();
	struct clock clock = {};

	if (!config || !task)
		return 0;
	/* The verifier allows no free arithmetic on a typed pointer, so copy it as a number. */
	bpf_probe_read_kernel(&task, sizeof(task), &task);
	if (!read_clock(config, task, false, &clock))
		return 0;
	/* A JVM may have thousands of unwanted threads. The timer reports those that run. */
	if (clock.thread.targets || clock.thread.tid == clock.thread.process.pid ||
	    name_origin_of(&clock.thread.process) != NAME_ORIGIN_RUNTIME)
		bpf_seq_write(*state, &clock, sizeof(clock));
	return 0;
}
