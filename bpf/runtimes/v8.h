/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Notes which JavaScript function or WebAssembly module each frame pointer belongs to. */

#define V8_STEPS_PER_CALL 64
#define V8_MAX_FRAME_SIZE (1 << 20)
#define V8_LEAF_CANDIDATES 4
#define V8_SEARCH_WORDS 256 /* enough to get past the frames of libc and libuv in most system calls */
#define V8_WITNESS_MASK 0xffffULL
#define V8_WASM_PIECE_SHIFT 9 /* the size of a small function */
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
	u16 scope_type;
	u16 bytecode_type;
	u16 function_register; /* its position in the saved registers */
	u16 instance_register;
	u16 instance_object; /* 0 if a frame holds that itself */
	u16 module_object;
	u16 module_script;
	u16 wire_bytes; /* from a NativeModule, which is not tagged */
	u16 module_type;
	/* What these kinds of frame have in place of a context. */
	u16 wasm_marker;
	u16 regexp_marker;
	u16 out_of_wasm_marker;
};

enum v8_role { V8_WASM = -1, V8_REGEXP = -2, V8_WRAPPER = -3 };

/*
 * The notes are one word that stands for the thread, and then these. For WebAssembly, `shared` is
 * the script, `function` stands for the module, and `site` is that plus the NativeModule.
 */
struct v8_note {
	u32 fp; /* its low half, or 0 for a function that the leaf may be entering or leaving */
	s32 bytecode_offset; /* if the frame looks like the interpreter's. Otherwise 0 or a role. */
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
				      u64 scope)
{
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
		u64 scope = user_u64(context, shared + layout->shared_scope);
		/* Until a function is compiled, its name stands there. The next sample looks again. */
		bool is_compiled = v8_type(context, layout, scope) == layout->scope_type;

		seen = is_compiled ? epoch | v8_witness(context, layout, scope) : 0;
		v8_functions.update(&key, &seen);
	}
	note->shared = shared;
	note->function = key | (seen & V8_WITNESS_MASK);
	return true;
}

/* From a WasmModuleObject; see src/objects/managed.h. */
static __always_inline u64 v8_native_module(const struct context *context, u64 module)
{
	enum { MANAGED = 24 - 1, DESTRUCTOR = 8 - 1, SHARED_POINTER = 24 };
	u64 destructor = user_u64(context, user_u64(context, module + MANAGED) + DESTRUCTOR);

	return user_u64(context, user_u64(context, destructor + SHARED_POINTER));
}

/* A module's addresses soon go to another, so its witness is the size and the end of its bytes. */
static __always_inline bool v8_identify_module(const struct context *context, u64 thread,
					       u64 instance, u64 address, struct v8_note *note)
{
	const struct v8_layout *layout = (void *)context->runtime->layout;
	u64 *words = context->walk->scratch;

	if (!v8_is_object(instance))
		return false;
	if (layout->instance_object)
		instance = user_u64(context, instance + layout->instance_object);
	u64 module = user_u64(context, instance + layout->module_object);

	if (!v8_is_object(module) || v8_type(context, layout, module) != layout->module_type)
		return false;
	u64 native = v8_native_module(context, module);

	note->shared = user_u64(context, module + layout->module_script);
	read_bytes(context, words, 2 * sizeof(u64), user_u64(context, native + layout->wire_bytes));
	read_bytes(context, words + 2, 4 * sizeof(u64), words[0] + words[1] - 4 * sizeof(u64));
	u64 key = mix(mix(thread, user_u64(context, note->shared + layout->script_id)), native);
	u64 witness = mix(mix(mix(mix(words[1], words[2]), words[3]), words[4]), words[5]);

	note->bytecode_offset = V8_WASM;
	note->function = (key & ~V8_WITNESS_MASK) | (witness & V8_WITNESS_MASK);
	note->site = note->function + native;
	/* Its code is freed once it has a better tier, or with the module. */
	key = mix(key, address >> V8_WASM_PIECE_SHIFT);
	if (!v8_functions.insert(&key, &witness))
		context->walk->is_urgent = 1;
	return true;
}

static __always_inline bool v8_identify_frame(const struct context *context, u64 thread,
					      const struct v8_frame *frame, struct v8_note *note)
{
	const struct v8_layout *layout = (void *)context->runtime->layout;

	if (v8_is_object(frame->context)) {
		if (!v8_identify(context, thread, frame->function, note))
			return false;
		if (!(u32)frame->bytecode_offset && v8_is_object(frame->bytecode) &&
		    v8_type(context, layout, frame->bytecode) == layout->bytecode_type)
			note->bytecode_offset = frame->bytecode_offset >> 32;
		return true;
	}
	note->bytecode_offset = frame->context == layout->regexp_marker ? V8_REGEXP : V8_WRAPPER;
	return frame->context == layout->regexp_marker ||
	       frame->context == layout->out_of_wasm_marker;
}

/* Returns the key of the frame, or 0 if it is of no kind that is known. */
static __always_inline u64 v8_add_note(const struct context *context, u64 thread, u64 fp,
				       u64 address, const struct v8_frame *frame)
{
	const struct v8_layout *layout = (void *)context->runtime->layout;
	struct v8_note note = { .fp = fp };
	u64 code[2];

	if (v8_identify_frame(context, thread, frame, &note)) {
		read_bytes(context, code, sizeof(code), address - 7);
		note.site = mix(mix(mix(note.function, code[0]), code[1]), note.bytecode_offset);
	} else if ((fp && frame->context != layout->wasm_marker) ||
		   !v8_identify_module(context, thread, frame->function, address, &note)) {
		return 0;
	}
	struct v8_note *room = (void *)add_notes(context, sizeof(note) / sizeof(u64));

	if (!room)
		return 0;
	*room = note;
	return runtime_key(note.site ^ address);
}

/* A function or an instance comes in a register, and is left just below the stack pointer. */
static __always_inline u64 v8_leaf_candidate(const struct context *context, u64 which)
{
	const struct v8_layout *layout = (void *)context->runtime->layout;
	u64 position = which ? layout->instance_register : layout->function_register;

	if (which > 1)
		return user_u64(context, context->walk->registers[REGISTER_SP] - 8 - 8 * which);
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
		frame.context = step != 1; /* as if it were an object */
		address = context->walk->registers[REGISTER_PC];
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
	}
	u64 key = v8_add_note(context, cursor->thread, fp, address, &frame);
	/* For a candidate, `index` has wrapped around, and there is no such frame. */
	struct frame *noted = index < sample->user_frames ? user_frame(sample, index) : NULL;

	if (key && noted) {
		noted->key = key;
		add_to_signature(context, key + index);
	}
	if (key && is_beyond && v8_is_object(frame.function))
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
