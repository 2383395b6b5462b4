/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sends a sample, with what the agent needs in order to finish or mend its walk. */

#define COPY_PAGES 64
#define ROOT_PAGES 8 /* more of the stack's far end, for the callers of a huge frame */
#define OTHER_STACK_PAGES 8
#define MAX_LINKS_TO_OTHER_STACK 32
#define COPY_FROM_LEAF_WITHIN (32 << 10)
#define PAGE_START(address) ((address) & ~(u64)(COPY_PAGE_SIZE - 1))

/* The kernel's frames are in place, and took `kernel_bytes`. */
static __always_inline void begin_sample(struct walk *walk, u64 task, struct task_struct *typed_task,
					 u64 now, long kernel_bytes)
{
	struct sample *sample = &walk->sample;

	sample->header.kind = RECORD_SAMPLE;
	sample->header.cpu = bpf_get_smp_processor_id();
	sample->header.time = now;
	sample->kernel_frames = kernel_bytes > 0 ? (u64)kernel_bytes / sizeof(u64) : 0;
	walk->task = task;
	walk->runtime_calls = walk->tail_calls = walk->is_at_second_runtime = 0;
	/* These are the user's registers, whether the task is in user or in kernel code. */
	bpf_probe_read_kernel(walk->registers, sizeof(walk->registers),
			      (void *)task_pt_regs(typed_task));
	begin_walk(walk);
}

/* A read of another task may sleep, and a reserved record would hold up all those behind it. */
AS_BYTES(page);
BPF_ARRAY(sweep_records, struct page_bytes, 1);

static __always_inline void *begin_record(const struct context *context, u64 size)
{
	int zero = 0;

	if (context->remote_task)
		return sweep_records.lookup(&zero);
	return records.ringbuf_reserve(size);
}

static __always_inline void end_record(const struct context *context, void *record, u64 size)
{
	if (context->remote_task) {
		records.ringbuf_output(record, size, BPF_RB_NO_WAKEUP);
	} else {
		records.ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	}
}

static __always_inline void send_leaf(const struct context *context)
{
	struct walk *walk = context->walk;
	struct leaf *leaf = begin_record(context, sizeof(*leaf));

	if (!leaf)
		return;
	u64 pc = walk->registers[REGISTER_PC], sp = walk->registers[REGISTER_SP];

	leaf->header = walk->sample.header;
	leaf->header.kind = RECORD_LEAF;
	bpf_probe_read_kernel(leaf->registers, sizeof(walk->registers), walk->registers);
	/* A blocked thread may be waiting for this very code, from a mount that does not answer. */
	bool has_code = !context->remote_task && read_bytes(context, leaf->code, LEAF_CODE_SIZE, pc);

	leaf->code_size = has_code ? LEAF_CODE_SIZE : 0;
	leaf->stack_size = read_bytes(context, leaf->stack, LEAF_STACK_SIZE, sp) ? LEAF_STACK_SIZE : 0;
	end_record(context, leaf, sizeof(*leaf));
}

/* A large frame leaves untouched pages that BPF cannot fault in. They hold nothing: skip them. */
static __always_inline void send_page(const struct context *context, u64 address)
{
	u64 probe;

	if (!read_user(context, &probe, address))
		return;
	struct page *page = begin_record(context, sizeof(*page));

	if (!page)
		return;
	page->header = context->walk->sample.header;
	page->header.kind = RECORD_PAGE;
	page->address = address;
	if (!read_bytes(context, page->bytes, COPY_PAGE_SIZE, address))
		page->address = 0;
	end_record(context, page, sizeof(*page));
}

/* The runtime's own stacks are shallow, and their frame pointers lead to the goroutine's. */
static __always_inline void send_other_stack(const struct context *context)
{
	struct sample *sample = &context->walk->sample;
	struct address_space *space = address_space_of(&sample->thread.process);
	u64 fp = sample->next.fp;

	if (space ? !space->switches_stacks : !!context->remote_task)
		return;
#pragma nounroll
	for (int i = 0; i < MAX_LINKS_TO_OTHER_STACK && fp - sample->next.sp < COPY_FROM_LEAF_WITHIN; i++)
		fp = user_u64(context, fp);
#pragma nounroll
	for (u64 i = 0; i < OTHER_STACK_PAGES; i++)
		send_page(context, PAGE_START(fp - LEAF_STACK_SIZE) + i * COPY_PAGE_SIZE);
}

static __always_inline void send_stack(const struct context *context)
{
	struct walk *walk = context->walk;
	u64 leaf_sp = walk->registers[REGISTER_SP], sp = walk->sample.next.sp;

	/* From the leaf, the agent can recover registers that this walker does not track. */
	if (sp - leaf_sp < COPY_FROM_LEAF_WITHIN)
		sp = leaf_sp;
	u64 first = PAGE_START(sp - RED_ZONE), last = PAGE_START(stack_end(walk->task, sp));

#pragma nounroll
	for (u64 i = 0; i < COPY_PAGES; i++) {
		u64 address = first + i * COPY_PAGE_SIZE;

		send_page(context, address);
		if (address == last)
			return;
	}
#pragma nounroll
	for (u64 i = 0; i < ROOT_PAGES; i++)
		send_page(context, last - i * COPY_PAGE_SIZE);
}

static __always_inline void send_notes(const struct context *context)
{
	struct notes *notes = context->notes;
	u64 size = offsetof(struct notes, words) + (u64)context->walk->note_words * sizeof(u64);

	notes->header = context->walk->sample.header;
	notes->header.kind = context->walk->is_at_second_runtime ? RECORD_SECOND_NOTES : RECORD_NOTES;
	OPAQUE(size);
	if (size <= sizeof(*notes))
		records.ringbuf_output(notes, size, BPF_RB_NO_WAKEUP);
}

BPF_ARRAY(agent_woken_at, u64, 1);

/*
 * A large program always has some new code, and the agent reads that more cheaply in batches.
 * A new mapping never waits, since a library may soon be unloaded again.
 */
static __always_inline bool may_wake_agent(struct sample *sample)
{
	struct address_space *space = address_spaces.lookup(&sample->thread.process);
	int zero = 0;
	u64 *woken_at = agent_woken_at.lookup(&zero);

	if (!space || !woken_at || sample->outcome == OUTCOME_NO_MAPPING)
		return true;
	if (sample->header.time - *woken_at < space->wakeup_interval_ns)
		return false;
	*woken_at = sample->header.time;
	return true;
}

static __always_inline void send_sample(const struct config *config, const struct context *context)
{
	struct walk *walk = context->walk;
	struct sample *sample = &walk->sample;
	bool missed = sample->outcome >= OUTCOME_NO_MAPPING;

	u64 words = sample->kernel_frames + WORDS_PER_FRAME * sample->user_frames;
	u64 size = offsetof(struct sample, frames) + words * sizeof(u64);
	bool is_in_reserve = is_ring_in_reserve(config);

	if (is_in_reserve && !may_use_reserve(config, sample->thread.targets, sample->header.time,
					      size + walk->note_words * sizeof(u64))) {
		count_loss(sample->thread.targets, LOSS_RING_FULL);
		return;
	}
	if (missed || sample->flags & SAMPLE_LEAF_USED_FRAME_POINTER)
		send_leaf(context);
	if (walk->note_words)
		send_notes(context);
	/* When the agent falls behind, a cut stack is better than a lost sample. */
	if (missed && !is_in_reserve) {
		send_stack(context);
		send_other_stack(context);
	}
	u64 flags = wakeup_flag(config, (missed || walk->is_urgent) && may_wake_agent(sample));

	OPAQUE(size);
	if (size > sizeof(*sample) || records.ringbuf_output(sample, size, flags))
		count_loss(sample->thread.targets, LOSS_RING_FULL);
}
