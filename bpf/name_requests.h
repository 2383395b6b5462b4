/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Tells the agent which threads' full names to read: those that are born, since they may be gone
 * soon, and those that run, since they may have been renamed. A request is a reading of the
 * thread's clock, so that its CPU time is divided where its name changes.
 */

#define NAME_REQUEST_INTERVAL_NS 250000000
/* Once woken, the agent polls for as long as threads keep being born. */
#define NAME_WAKEUP_INTERVAL_NS 4000000

BPF_RINGBUF_OUTPUT(name_requests, 16); /* the agent sets the real size */
BPF_ARRAY(name_wakeups, u64, 1);

static __always_inline void send_name_request(struct clock *clock, bool is_urgent)
{
	int zero = 0;
	u64 *woken_at = name_wakeups.lookup(&zero), flags = BPF_RB_NO_WAKEUP;

	if (is_urgent && woken_at && clock->header.time - *woken_at > NAME_WAKEUP_INTERVAL_NS) {
		*woken_at = clock->header.time;
		flags = BPF_RB_FORCE_WAKEUP;
	}
	name_requests.ringbuf_output(clock, sizeof(*clock), flags);
}

static __always_inline void request_name_at_birth(const struct config *config, u64 task)
{
	struct clock clock = {};
	struct thread_identity *thread = &clock.thread;

	describe_process(task, visible_id(config, leader_of(task)), &thread->process);
	if (name_origin_of(&thread->process) != NAME_ORIGIN_RUNTIME)
		return;
	struct thread_key key = { thread->process, visible_id(config, task) };

	thread_verdicts.delete(&key); /* that of an earlier thread with this id */
	if (!draw_thread(config, task))
		return;
	thread->tid = key.tid;
	read_name(thread->process_name, leader_of(task) + OFFSET_task_struct__comm);
	read_name(thread->thread_name, task + OFFSET_task_struct__comm);
	read_thread(task, &clock);
	clock.header.kind = RECORD_BIRTH;
	send_name_request(&clock, true);
}

/* At a timer's tick. Under the agent's budget, only a thread's first request is exempt from the draw. */
static __always_inline void request_name_if_due(const struct config *config, u64 task,
						struct thread_identity *thread, u64 now,
						bool is_tick_kept)
{
	if (name_origin_of(&thread->process) != NAME_ORIGIN_RUNTIME ||
	    is_thinned_newborn(config, task))
		return;
	struct thread_key key = { thread->process, thread->tid };
	struct thread_verdict *verdict = thread_verdicts.lookup(&key);

	if (!verdict) {
		struct thread_verdict none = { .reported_at = now };

		thread_verdicts.insert(&key, &none);
	} else if (is_tick_kept && now - verdict->reported_at > NAME_REQUEST_INTERVAL_NS) {
		verdict->reported_at = now;
	} else {
		return;
	}
	struct clock clock = { .thread = *thread };

	read_thread(task, &clock);
	/* Its birth may have been left out, and it may be gone soon. */
	send_name_request(&clock, !verdict && thins_threads(config));
}
