/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Notes one thread's Python frames, and where on its C stack each run of them belongs. */

#define CPYTHON_SEARCHES_PER_CALL 128
#define CPYTHON_FRAMES_PER_CALL 64
#define CPYTHON_PTHREAD_SIZE 4096 /* a pthread_t is the thread pointer, or just below it */
/* These two are from CPython's Include/internal/pycore_frame.h and pycore_stackref.h. */
#define CPYTHON_OWNER_C_STACK 3 /* and above: the frame only marks an entry to the loop */
#define CPYTHON_TAG_BITS 3

/* Offsets, named after the struct and its member. Those of members that a version lacks are 0. */
struct cpython_layout {
	u64 interpreters; /* the address of the list's head */
	u64 code_type;
	u64 names_round; /* see needs_description */
	u32 interpreter_next;
	u32 interpreter_threads;
	u32 thread_next;
	u32 thread_interpreter;
	u32 thread_id;
	u32 thread_frame;
	u32 thread_cframe;
	u32 thread_base_frame;
	u32 cframe_previous;
	u32 cframe_frame;
	u32 frame_previous;
	u32 frame_code;
	u32 frame_instruction;
	u32 frame_owner;
	u32 frame_bytecode_index;
	u32 frame_globals;
	u32 frame_generator;
	u32 frame_stack_depth;
	u32 frame_is_executing;
	u32 object_type;
	u32 code_name;
	u32 code_file;
	u32 code_first_line;
	u32 code_line_table;
	u32 code_bytecode;
	u32 code_bytecode_copies;
	u32 string_length; /* the hash and the state follow it */
	u32 string_kind_shift;
	u32 string_ascii_data;
	u32 string_wide_data;
	u32 bytes_size;
	u32 bytes_data;
};

struct cpython_cursor {
	u64 thread_pointer;
	u64 interpreter;
	u64 next_interpreter; /* 0 for the main one, which comes last */
	u64 anchor;
	u64 candidate; /* the next thread state to look at */
	u64 frame;
	u64 cframe;
	u64 outer_cframe;
	u64 outer_frame; /* the first frame that `cframe` does not run */
	u64 is_walking;
	u64 stack_pointer;
	u64 stack_size; /* what lies above the pointer; 0 if the thread is not on its own stack */
};

struct cpython_thread {
	u64 task;
	u64 interpreter;
};

_Static_assert(sizeof(struct cpython_cursor) <= sizeof(((struct walk *)0)->cursor), "cursor");

BPF_TABLE("lru_hash", struct cpython_thread, u64, cpython_states, 4096);

static __always_inline const struct cpython_layout *cpython_layout(const struct context *context)
{
	return (const void *)context->runtime->layout;
}

static __always_inline struct cpython_cursor *cpython_cursor(const struct context *context)
{
	return (void *)context->walk->cursor;
}

/* Finds a string's characters. */
static __always_inline void cpython_text(const struct context *context, u64 string,
					 struct text *text)
{
	const struct cpython_layout *layout = cpython_layout(context);
	struct { u64 length, hash, state; } header;

	read_bytes(context, &header, sizeof(header), string + layout->string_length);
	/* The bits of PyASCIIObject.state, in Include/cpython/unicodeobject.h. */
	u64 state = header.state >> (layout->string_kind_shift & 31);
	u64 is_ascii = state >> 4 & 1, is_compact = state >> 3 & 1;

	/* Branch-free, for the verifier's sake. Only a subclass of str is not compact. */
	OPAQUE(is_ascii);
	OPAQUE(is_compact);
	text->character_size = state & 7;
	text->size = header.length * text->character_size * is_compact;
	text->address = string + layout->string_wide_data -
			is_ascii * (layout->string_wide_data - layout->string_ascii_data);
}

/*
 * Returns 0 if its names cannot be read. The texts are the name, the file and the line table. The
 * details say where to look for the qualified name, which code objects lack up to 3.10.
 */
static __always_inline u64 cpython_fingerprint(const struct context *context, u64 frame, u64 code)
{
	const struct cpython_layout *layout = cpython_layout(context);
	struct description *description = blank_description(context);
	struct text *lines = &description->texts[2];
	u64 table = user_u64(context, code + layout->code_line_table);
	u32 first_line = user_u32(context, code + layout->code_first_line);

	lines->address = table + layout->bytes_data;
	lines->size = user_u64(context, table + layout->bytes_size);
	lines->character_size = 1;
	u64 hash = mix(mix(code, table), lines->size << 32 | first_line);

#pragma nounroll
	for (int i = 0; i < 2 && hash; i++) {
		u64 string = user_u64(context, code + (i ? layout->code_file : layout->code_name));

		cpython_text(context, string, &description->texts[i]);
		hash = hash_text(context, hash, &description->texts[i]);
	}
	if (hash && needs_description(context, hash, layout->names_round)) {
		description->details[0] = code;
		description->details[1] = user_u64(context, frame + layout->frame_globals);
		describe_code(context, hash, first_line, description);
	}
	return hash;
}

/* Up to 3.10, a generator's frame may be in the list while no call of the loop runs it. */
static __always_inline bool cpython_is_suspended(const struct context *context, u64 frame)
{
	const struct cpython_layout *layout = cpython_layout(context);

	if (layout->frame_is_executing)
		return !(u8)user_u32(context, frame + layout->frame_is_executing);
	return (s32)user_u32(context, frame + layout->frame_stack_depth) >= 0;
}

/* Returns false if this is not a frame. Its place is in bytes from the start of the bytecode. */
static __always_inline bool cpython_note_frame(const struct context *context, u64 frame)
{
	const struct cpython_layout *layout = cpython_layout(context);
	u64 code = user_u64(context, frame + layout->frame_code) & ~(u64)CPYTHON_TAG_BITS;

	if (user_u64(context, code + layout->object_type) != layout->code_type)
		return false;
	u64 fingerprint = cpython_fingerprint(context, frame, code);
	u64 position = user_u64(context, frame + layout->frame_instruction);
	u8 kind = NOTE_FRAME;

	if (!layout->code_bytecode) { /* an index: of bytes up to 3.9, and of code units in 3.10 */
		position <<= !layout->frame_is_executing;
		if (user_u64(context, frame + layout->frame_generator) &&
		    cpython_is_suspended(context, frame))
			kind = NOTE_SUSPENDED_FRAME;
	} else if (layout->code_bytecode_copies) { /* free-threaded: each thread runs its own copy */
		u64 copies = user_u64(context, code + layout->code_bytecode_copies);
		u64 index = user_u32(context, frame + layout->frame_bytecode_index);

		position -= user_u64(context, copies + (1 + index) * sizeof(u64));
	} else {
		position -= code + layout->code_bytecode;
	}
	note_script_frame(context, kind, fingerprint, position);
	return true;
}

/* From 3.10 to 3.12 each call of the loop has a cframe on the C stack. A spare one is last. */
static __always_inline void cpython_enter_cframe(const struct context *context, u64 cframe)
{
	const struct cpython_layout *layout = cpython_layout(context);
	struct cpython_cursor *cursor = cpython_cursor(context);

	cursor->cframe = cframe;
	cursor->outer_cframe = user_u64(context, cframe + layout->cframe_previous);
	cursor->outer_frame = user_u64(context, cursor->outer_cframe + layout->cframe_frame);
}

/* Notes one frame or entry, or both. Returns false at the end. */
static __always_inline bool cpython_step(const struct context *context)
{
	const struct cpython_layout *layout = cpython_layout(context);
	struct cpython_cursor *cursor = cpython_cursor(context);
	u64 frame = cursor->frame;

	if (!frame && !cursor->outer_cframe) {
		add_signed_note(context, NOTE_END, 0, 0);
		return false;
	}
	/* In 3.10 the two lists do not refer to each other, and the agent pairs them. */
	if (cursor->outer_cframe && (layout->thread_frame || frame == cursor->outer_frame)) {
		note_anchored_entry(context, cursor->cframe);
		cpython_enter_cframe(context, cursor->outer_cframe);
		if (!layout->thread_frame || !frame)
			return true;
	}
	cursor->frame = user_u64(context, frame + layout->frame_previous);
	if (layout->frame_owner &&
	    (u8)user_u32(context, frame + layout->frame_owner) >= CPYTHON_OWNER_C_STACK) {
		/* From 3.15 on, the list ends in one such frame that is part of the thread's state. */
		if (!layout->thread_cframe && (cursor->frame || !layout->thread_base_frame))
			note_anchored_entry(context, frame);
	} else if (!cpython_note_frame(context, frame)) {
		/* The loop was interrupted while it linked a frame in or out. */
		add_signed_note(context, NOTE_BROKEN, 0, 0);
		cursor->frame = cursor->outer_frame;
		return cursor->outer_cframe && !layout->thread_frame;
	}
	return true;
}

static __always_inline bool cpython_is_on_stack(const struct cpython_cursor *cursor, u64 address)
{
	return address - cursor->stack_pointer < cursor->stack_size;
}

/*
 * Starts on a thread state if it is this thread's, and is running Python. A state has the id of
 * the thread that made it, which for uWSGI and other hosts is not the one that runs it. What it
 * keeps on the C stack tells for sure: `anchor` is that, or 0 if it is not known.
 */
static __always_inline bool cpython_try_state(const struct context *context, u64 state, u64 anchor)
{
	const struct cpython_layout *layout = cpython_layout(context);
	struct cpython_cursor *cursor = cpython_cursor(context);
	u64 id = user_u64(context, state + layout->thread_id);
	bool has_own_id = cursor->thread_pointer - id < CPYTHON_PTHREAD_SIZE;

	if (!(anchor && cursor->stack_size ? cpython_is_on_stack(cursor, anchor) : has_own_id) ||
	    user_u64(context, state + layout->thread_interpreter) != cursor->interpreter)
		return false;
	cursor->outer_cframe = cursor->outer_frame = 0;
	if (layout->thread_cframe)
		cpython_enter_cframe(context, anchor);
	cursor->frame = user_u64(context, layout->thread_frame ? state + layout->thread_frame :
								 cursor->cframe + layout->cframe_frame);
	if (layout->thread_base_frame &&
	    cursor->frame == user_u64(context, state + layout->thread_base_frame))
		return false;
	cursor->is_walking = cursor->frame | cursor->outer_frame;
	if (cursor->is_walking)
		add_signed_note(context, NOTE_STATE, has_own_id, !has_own_id);
	return cursor->is_walking;
}

/*
 * From 3.13 on, the anchor is the nearest entry frame, and each lap goes one frame towards it.
 * That is too slow for every thread of a large pool, so the main interpreter goes by ids alone.
 * Returns false if it takes another lap.
 */
static __always_inline bool cpython_find_anchor(const struct context *context, u64 state)
{
	const struct cpython_layout *layout = cpython_layout(context);
	struct cpython_cursor *cursor = cpython_cursor(context);

	if (layout->thread_cframe) {
		cursor->anchor = user_u64(context, state + layout->thread_cframe);
		return true;
	}
	if (!cursor->next_interpreter || !layout->frame_owner)
		return true;
	u64 link = cursor->anchor ? cursor->anchor + layout->frame_previous :
				    state + layout->thread_frame;

	cursor->anchor = user_u64(context, link);
	return !cursor->anchor ||
	       (u8)user_u32(context, cursor->anchor + layout->frame_owner) >= CPYTHON_OWNER_C_STACK;
}

static __always_inline void cpython_enter_interpreter(const struct context *context, u64 address)
{
	struct cpython_cursor *cursor = cpython_cursor(context);

	cursor->interpreter = address;
	if (address)
		cursor->next_interpreter =
			user_u64(context, address + cpython_layout(context)->interpreter_next);
}

/* Looks at one thread state. The GIL's holder is of no use: any thread may be running C code. */
static __always_inline void cpython_search(const struct context *context)
{
	const struct cpython_layout *layout = cpython_layout(context);
	struct cpython_cursor *cursor = cpython_cursor(context);
	struct cpython_thread key = { context->walk->task, cursor->interpreter };
	u64 state = cursor->candidate, next = state + layout->thread_next;

	if (!state) {
		u64 *known = cpython_states.lookup(&key);

		state = known ? *known : 0;
		next = cursor->interpreter + layout->interpreter_threads;
	}
	if (!cpython_find_anchor(context, state))
		return;
	if (cpython_try_state(context, state, cursor->anchor)) {
		if (cursor->candidate)
			cpython_states.update(&key, &state);
		cursor->candidate = 0;
	} else {
		cursor->candidate = user_u64(context, next);
	}
	cursor->anchor = 0;
	if (!cursor->candidate)
		cpython_enter_interpreter(context, cursor->next_interpreter);
}

/* Returns true to be called again. */
static __always_inline bool collect_cpython(const struct context *context)
{
	struct cpython_cursor *cursor = cpython_cursor(context);
	int searches = CPYTHON_SEARCHES_PER_CALL / pieces_of_a_call(context);
	int frames = CPYTHON_FRAMES_PER_CALL / pieces_of_a_call(context);

	if (!context->walk->runtime_calls) {
		cursor->thread_pointer = kernel_u64(context->walk->task + OFFSET_THREAD_POINTER);
		cursor->stack_pointer = context->walk->registers[REGISTER_SP];
		cursor->stack_size = stack_in_use(context->walk);
		cpython_enter_interpreter(context,
					  user_u64(context, cpython_layout(context)->interpreters));
	}
#pragma nounroll
	for (int i = 0; i < searches && cursor->interpreter && !cursor->is_walking; i++) {
		cpython_search(context);
		asm volatile("" ::: "memory"); /* so that every lap looks alike to the verifier */
	}
#pragma nounroll
	for (int i = 0; i < frames && cursor->is_walking; i++) {
		cursor->is_walking = cpython_step(context);
		asm volatile("" ::: "memory");
	}
	return cursor->is_walking || cursor->interpreter;
}
