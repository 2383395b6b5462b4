/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Notes which JavaScript function each frame pointer belongs to. runtimes/v8 reads it. */

#define V8_STEPS_PER_CALL 128
#define V8_MAX_FRAME_SIZE (1 << 20)
#define V8_LEAF_CANDIDATES 3
#define V8_SEARCH_WORDS 256 /* enough to get past the frames of libc and libuv in most system calls */
#define V8_WITNESS_MASK 0xffffULL
#define V8_EPOCH_SHIFT 30 /* about a second */
/* These three are from V8's src/objects/scope-info.tq and src/common/globals.h. */
#define V8_MAX_LISTED_LOCALS 75 /* from this many on, their names are in one hash table */
#define V8_SCOPE_HAS_NAME (3 << 12)
#define V8_SCOPE_HAS_INFERRED_NAME (1 << 14)

/* Offsets count from a tagged pointer, which is one past the object's address. */
struct v8_layout {
	u16 map_type;
	u16 function_shared;
	u16 shared_scope;
	u16 shared_script;
	u16 shared_literal_id;
	u16 debug_info_script; /* 0 if a script is never behind a debugger's record */
	u16 script_source;
	u16 script_id;
	u16 string_length;
	u16 scope_flags;
	u16 scope_local_count;
	u16 scope_locals;
	u16 first_function_type;
	u16 last_function_type;
	u16 script_type;
	u16 bytecode_type;
	u16 function_register; /* its position in the saved registers */
};

/* The notes are one word that stands for the thread, and then these. */
struct v8_note {
	u32 fp; /* its low half, or 0 for a function that the leaf may be entering or leaving */
	u32 bytecode_offset; /* 0 unless the frame looks like the interpreter's */
	u64 site; /* a hash of the function, the code around the frame's address, and that offset */
	u64 shared; /* where the SharedFunctionInfo was */
	u64 function; /* a hash of what no collection changes, over a witness of the name */
};

/* What lies around a JavaScript frame's frame pointer (src/execution/frame-constants.h). */
struct v8_frame {
	u64 bytecode_offset;
	u64 bytecode;
	u64 argument_count;
	u64 function;
	u64 context; /* other kinds of frame have a small integer here */
	u64 caller_fp;
	u64 return_address;
};

struct v8_cursor {
	u64 step;
	u64 thread;
	u64 fp; /* where the chain goes on beyond the walked frames */
	u64 address;
	u64 searched_words;
};

/* By function: the epoch in which its name was last looked at, and the witness of that name. */
BPF_TABLE("lru_hash", u64, u64, v8_functions, 32768);

static __always_inline bool v8_is_object(u64 word)
{
	return (word & 7) == 1;
}

static __always_inline u16 v8_type(const struct context *context, const struct v8_layout *layout,
				   u64 object)
{
	u64 map = user_u64(context, object - 1);

	/* During a collection, an object that has moved has its new address in place of a map. */
	if (!(map & 1))
		map = user_u64(context, map);
	return user_u32(context, map + layout->map_type);
}

/* A dead function can look intact after its name's memory has gone to another string. */
static __always_inline u64 v8_witness(const struct context *context, const struct v8_layout *layout,
				      u64 shared)
{
	u64 scope = user_u64(context, shared + layout->shared_scope);
	u32 flags = user_u32(context, scope + layout->scope_flags);
	u64 locals = user_u64(context, scope + layout->scope_local_count) >> 32;
	u64 skipped = locals + (locals < V8_MAX_LISTED_LOCALS ? locals : 1);
	u64 slot = scope + layout->scope_locals + 8 * skipped;
	u64 hash_and_length = 0, inferred_length = 0;

	if (flags & V8_SCOPE_HAS_NAME) {
		hash_and_length = user_u64(context, user_u64(context, slot) + layout->string_length - 4);
		slot += 16;
	}
	if (flags & V8_SCOPE_HAS_INFERRED_NAME)
		inferred_length = user_u32(context, user_u64(context, slot) + layout->string_length);
	return mix(hash_and_length, inferred_length) & V8_WITNESS_MASK;
}

/* Fills in `shared` and `function`. False for a builtin, and for what is not a function at all. */
static __always_inline bool v8_identify(const struct context *context, u64 thread, u64 function,
					struct v8_note *note)
{
	const struct v8_layout *layout = (void *)context->runtime->layout;

	if (!v8_is_object(function))
		return false;
	u16 type = v8_type(context, layout, function);

	if (type < layout->first_function_type || type > layout->last_function_type)
		return false;
	u64 shared = user_u64(context, function + layout->function_shared);
	u64 script = user_u64(context, shared + layout->shared_script);

	if (v8_type(context, layout, script) != layout->script_type) {
		script = user_u64(context, script + layout->debug_info_script);
		if (!layout->debug_info_script || v8_type(context, layout, script) != layout->script_type)
			return false;
	}
	u64 source = user_u64(context, script + layout->script_source);
	u64 key = mix(thread, user_u64(context, script + layout->script_id));

	key = mix(key, user_u32(context, source + layout->string_length));
	key = mix(key, user_u32(context, shared + layout->shared_literal_id)) & ~V8_WITNESS_MASK;

	u64 epoch = context->walk->sample.header.time >> V8_EPOCH_SHIFT << V8_EPOCH_SHIFT;
	u64 *known = v8_functions.lookup(&key), seen = 0;

	if (known)
		seen = *known;
	else
		context->walk->is_urgent = 1;
	if ((seen & ~V8_WITNESS_MASK) != epoch) {
		seen = epoch | v8_witness(context, layout, shared);
		v8_functions.update(&key, &seen);
	}
	note->shared = shared;
	note->function = key | (seen & V8_WITNESS_MASK);
	return true;
}

/* Returns the key of the frame, or 0 if no JavaScript function runs in it. */
static __always_inline u64 v8_add_note(const struct context *context, u64 thread, u64 fp,
				       u64 address, const struct v8_frame *frame)
{
	const struct v8_layout *layout = (void *)context->runtime->layout;
	struct v8_note note = { .fp = fp };
	u64 code[2];

	if (!v8_identify(context, thread, frame->function, &note))
		return 0;
	if (!(u32)frame->bytecode_offset && v8_is_object(frame->bytecode) &&
	    v8_type(context, layout, frame->bytecode) == layout->bytecode_type)
		note.bytecode_offset = frame->bytecode_offset >> 32;
	read_bytes(context, code, sizeof(code), address - 7);
	note.site = mix(mix(mix(note.function, code[0]), code[1]), note.bytecode_offset);

	struct v8_note *room = (void *)add_notes(context, sizeof(note) / sizeof(u64));

	if (!room)
		return 0;
	*room = note;
	return runtime_key(note.site ^ address);
}

/* A function comes in a register, and leaves its frame behind just below the stack pointer. */
static __always_inline u64 v8_leaf_candidate(const struct context *context, u64 which)
{
	const struct v8_layout *layout = (void *)context->runtime->layout;
	u64 position = layout->function_register;

	if (which)
		return user_u64(context, context->walk->registers[REGISTER_SP] - 16 - 8 * which);
	OPAQUE(position);
	return position < REGISTER_COUNT ? context->walk->registers[position] : 0;
}

/*
 * Native code may use the frame pointer for something else, and save it nearby. Trying each word
 * there is safe: a note counts only if the agent's own walk arrives at the same frame pointer.
 */
static __always_inline bool v8_search_for_chain(const struct context *context,
						struct v8_cursor *cursor)
{
	if (cursor->searched_words >= V8_SEARCH_WORDS)
		return false;
	u64 slot = context->walk->sample.next.sp + 8 * cursor->searched_words++;

	cursor->fp = user_u64(context, slot);
	return true;
}

/* Looks at one leaf candidate, one walked frame, or one frame beyond those. False at the end. */
static __always_inline bool v8_step(const struct context *context, struct v8_cursor *cursor)
{
	struct sample *sample = &context->walk->sample;
	u64 step = cursor->step++, index = step - V8_LEAF_CANDIDATES, fp = 0, address = 0;
	struct v8_frame frame = {};
	bool is_beyond = false;

	if (step < V8_LEAF_CANDIDATES) {
		frame.function = v8_leaf_candidate(context, step);
	} else if (index < sample->user_frames) {
		struct frame *walked = user_frame(sample, index);

		if (!walked)
			return false;
		fp = walked->registers.fp;
		address = walked->registers.pc;
	} else if (sample->outcome < OUTCOME_NO_MAPPING) {
		return false;
	} else {
		is_beyond = true;
		fp = cursor->fp;
		address = cursor->address;
		if (fp & 7 || fp - sample->next.sp > 16 * V8_MAX_FRAME_SIZE)
			return v8_search_for_chain(context, cursor);
	}
	if (step >= V8_LEAF_CANDIDATES) {
		read_bytes(context, &frame, sizeof(frame), fp - offsetof(struct v8_frame, caller_fp));
		if (is_beyond) {
			cursor->fp = frame.caller_fp - fp - 1 < V8_MAX_FRAME_SIZE ? frame.caller_fp : 0;
			cursor->address = (frame.return_address & ADDRESS_MASK) - 1;
		}
		if (!v8_is_object(frame.context))
			return true;
	}
	u64 key = v8_add_note(context, cursor->thread, fp, address, &frame);
	/* For a candidate, `index` has wrapped around, and there is no such frame. */
	struct frame *noted = index < sample->user_frames ? user_frame(sample, index) : NULL;

	if (key && noted) {
		noted->key = key;
		add_to_signature(context, key + index);
	}
	if (key && is_beyond)
		cursor->searched_words = V8_SEARCH_WORDS; /* this is the chain */
	return true;
}

/* Returns true to be called again. */
static __always_inline bool collect_v8(const struct context *context)
{
	struct walk *walk = context->walk;
	struct v8_cursor *cursor = (void *)walk->cursor;

	if (!walk->note_words) {
		u64 *thread = add_notes(context, 1);

		if (!thread)
			return false;
		/* Each worker thread numbers its scripts afresh, and its id may be used again. */
		*thread = cursor->thread = mix(kernel_u64(walk->task + OFFSET_task_struct__start_time),
						  walk->sample.thread.tid);
		cursor->fp = walk->sample.next.fp;
		cursor->address = walk->sample.next.pc - 1;
	}
	asm volatile("" ::: "memory");
#pragma nounroll
	for (int i = 0; i < V8_STEPS_PER_CALL / pieces_of_a_call(context); i++) {
		if (!v8_step(context, cursor))
			return false;
		asm volatile("" ::: "memory"); /* so that every lap looks alike to the verifier */
	}
	return true;
}
