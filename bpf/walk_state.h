/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* One walk's state. It lives in maps: it is large, and must survive tail calls. */

#define WINDOW_SIZE 2048
/* For a runtime that takes its own steps: laps of the walk that may pass without finding a frame. */
#define MAX_SPARE_LAPS 192
/* An outcome of such a step. It asks for step_NAME_leaf, a rare step outside the walk's loop. */
#define AT_RUNTIME_LEAF 0xfe
#define MAX_THREAD_POINTER_DISTANCE (256 << 10)
#define LARGEST_STACK (64 << 20)

enum runtime_kind {
	/* For each NAME that has a header: */
	RUNTIME_NAME,
	/* End of each. */
	RUNTIME_COUNT,
};

struct walk {
	u64 task;
	u64 registers[REGISTER_COUNT];
	u64 link_register; /* of the last frame that was interrupted */
	u16 note_words;
	u16 runtime_calls;
	u8 tail_calls;
	u8 is_at_second_runtime;
	u16 is_urgent; /* set it if the agent should look before the target changes */
	u64 cursor[24]; /* for a runtime's pass to keep its place in; zeroed for each sample */
	u64 scratch[48]; /* for what a pass has no room for on BPF's small stack */
	/* A copy: old verifiers would go through the whole walk once for each map that it may be in. */
	struct runtime runtime;
	/* A piece of the stack. One read of it costs little more than one of a word. */
	u64 window_start;
	u64 window_size;
	u8 window[WINDOW_SIZE];
	struct sample sample;
};

struct context {
	struct walk *walk;
	struct notes *notes;
	const struct runtime *runtime; /* NULL if the process has none that is read */
	struct task_struct *remote_task; /* a constant NULL where the task is the current one */
};

AS_BYTES(runtimes);
BPF_HASH(runtimes, struct process_key, struct runtimes_bytes, 1024);
BPF_TABLE("lru_hash", struct process_key, struct runtimes_bytes, inherited_runtimes, 1024);

/* The first of its runtimes. The second follows it. */
static __always_inline const struct runtime *runtime_of(struct process_key *process)
{
	void *own = runtimes.lookup(process);

	return own ? own : (void *)inherited_runtimes.lookup(process);
}

static __always_inline const struct runtime *runtime_in(const struct walk *walk)
{
	const struct runtime *runtime = walk->runtime.known_since ? &walk->runtime : NULL;

	OPAQUE(runtime); /* or the time is tested in its place, which tells the verifier nothing */
	return runtime;
}

static __always_inline bool runs_in(const struct context *context, enum runtime_kind kind)
{
	return context->runtime && context->runtime->kind == kind;
}

/*
 * Old verifiers go through every lap of a loop, and a sweep has all of the runtimes in one program.
 * So a pass there takes more calls, of fewer laps.
 */
static __always_inline int pieces_of_a_call(const struct context *context)
{
	return context->remote_task ? 8 : 1;
}

/* Every read of the target goes through here. On failure the destination is zeroed. */
static __always_inline bool read_bytes(const struct context *context, void *to, u32 size, u64 from)
{
	if (context->remote_task)
		return !copy_from_user_task(to, size, (void *)from, context->remote_task, 0);
	return !bpf_probe_read_user(to, size, (void *)from);
}

static __always_inline bool read_user(const struct context *context, u64 *value, u64 address)
{
	return read_bytes(context, value, sizeof(*value), address);
}

/* For a walk that goes up a stack. The window never crosses a page: the next may not be there. */
static __always_inline bool read_stack(const struct context *context, u64 *value, u64 address)
{
	struct walk *walk = context->walk;
	u64 offset = address - walk->window_start;

	if (offset >= walk->window_size) {
		u64 size = WINDOW_SIZE - (address & (WINDOW_SIZE - 1));

		offset = walk->window_size = 0;
		if (address & 7 || !read_bytes(context, walk->window, size, address))
			return false;
		walk->window_start = address;
		walk->window_size = size;
	}
	OPAQUE(offset);
	*value = *(u64 *)&walk->window[offset & (WINDOW_SIZE - 8)];
	return !(address & 7);
}

/* The word at an address, or 0. */
static __always_inline u64 user_u64(const struct context *context, u64 address)
{
	u64 value;

	read_user(context, &value, address);
	return value;
}

static __always_inline u32 user_u32(const struct context *context, u64 address)
{
	u32 value;

	read_bytes(context, &value, sizeof(value), address);
	return value;
}

/* Room for `count` more words of notes, which must be a constant, or NULL if they are full. */
static __always_inline u64 *add_notes(const struct context *context, u32 count)
{
	u64 used = context->walk->note_words;

	OPAQUE(used);
	if (used > MAX_NOTE_WORDS - count)
		return NULL;
	context->walk->note_words = used + count;
	return &context->notes->words[used];
}

/* The slot of a user frame, counted from the leaf. Those below `user_frames` are filled in. */
static __always_inline struct frame *user_frame(struct sample *sample, u64 index)
{
	u64 slot = sample->kernel_frames + WORDS_PER_FRAME * index;

	OPAQUE(slot);
	if (slot > MAX_FRAME_WORDS - WORDS_PER_FRAME)
		return NULL;
	OPAQUE(slot); /* or the pointer is made before the check, and Linux 6.1 finds it unbounded */
	return (void *)&sample->frames[slot];
}

/* Samples with one signature get one stack, so add all that the agent's reader goes by. */
static __always_inline void add_to_signature(const struct context *context, u64 word)
{
	context->walk->sample.signature = mix(context->walk->sample.signature, word);
}

/* Records the frame that `sample.next` describes. Its height tells frames of varying size apart. */
static __always_inline void add_frame(const struct context *context, struct frame *frame,
				      u64 address, u64 key)
{
	struct walk *walk = context->walk;
	u64 height = walk->sample.next.sp - walk->registers[REGISTER_SP];

	frame->registers.pc = address;
	frame->registers.sp = walk->sample.next.sp;
	frame->registers.fp = walk->sample.next.fp;
	frame->key = key;
	add_to_signature(context, key + height * HASH_MULTIPLIER);
}

/* Makes a frame's key of a hash of all that decides its name. */
static __always_inline u64 runtime_key(u64 hash)
{
	return (hash & (RUNTIME_KEY_BIT - 1)) | RUNTIME_KEY_BIT;
}

/* Where the thread's own stack ends: glibc and musl put the thread pointer just above it. */
static __always_inline u64 stack_end(u64 task, u64 sp)
{
	u64 memory = kernel_u64(task + OFFSET_task_struct__mm);
	u64 initial = kernel_u64(memory + OFFSET_mm_struct__start_stack);
	u64 thread_pointer = kernel_u64(task + OFFSET_THREAD_POINTER);

	/* A forked thread becomes a leader, but stays on its own stack. */
	if (leader_of(task) == task && thread_pointer - sp > MAX_THREAD_POINTER_DISTANCE)
		return initial;
	return thread_pointer;
}

/* The bytes above the stack pointer, or 0 if the thread is plainly not on its own stack. */
static __always_inline u64 stack_in_use(const struct walk *walk)
{
	u64 sp = walk->registers[REGISTER_SP], size = stack_end(walk->task, sp) - sp;

	return size > LARGEST_STACK ? 0 : size;
}
