/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Tells which JavaScript function a script is, and which script a frame of generated code runs. */

#define FUNCTION_SCRIPT 40 /* fixed slots, in vm/JSFunction.h */
#define FUNCTION_ATOM 48
#define VALUE_PAYLOAD ((1ULL << 47) - 1) /* js/public/Value.h */
#define STRING_INLINE_SHIFT 6 /* js/public/shadow/String.h */
#define SOURCE_ID 4 /* vm/JSScript.h */
#define SCRIPT_DATA 8 /* the next three are from vm/SharedStencil.h */
#define BYTECODE_START 33
#define ION_SCRIPT_METHOD 48 /* jit/IonScript.h */
#define TOKEN_IS_SCRIPT 2 /* jit/CalleeToken.h */
#define FRAME_IN_BASELINE_INTERPRETER 2 /* jit/BaselineFrame.h */
#define LAST_SCRIPT_FRAME_TYPE 1 /* Ion and Baseline come first; jit/JSJitFrameIter.h */
#define LAST_FRAME_TYPE 11
#define LARGEST_DESCRIPTOR (1 << 26)
#define SLOTS_BELOW 52
#define SLOTS_ABOVE 12 /* a function that is inlined may have come as an argument */
#define MAX_CALLS_FOR_SLOTS 12 /* frames beyond those have their slots noted in a later sample */
#define DIRECT_WASM_CALL 8 /* ExitFrameType, in jit/JitFrames.h */
#define LONGEST_DIRECT_CALL 1024
#define X86_RETURN 0xc3
/* In `key`, for a frame that the scan has found. There may be no such frame at all. */
#define GUESSED_FRAME 1

/* BaseScript, in vm/JSScript.h. */
struct spidermonkey_script {
	u64 entry;
	u64 jit_script;
	u64 function;
	u64 source_object;
	u64 extent;
	u64 text_extent;
	u32 line;
	u32 column;
	u64 flags;
	u64 private_data;
	u64 shared_data;
	u64 address; /* where all that was read */
};

/* What lies around a frame pointer; jit/BaselineFrame.h and jit/JitFrames.h. */
struct spidermonkey_frame {
	u64 interpreter_script;
	u64 interpreter_pc;
	u64 others[5];
	u64 flags;
	u64 return_value;
	u64 caller_fp;
	u64 return_address;
	u64 descriptor;
	u64 token;
};

struct spidermonkey_scratch {
	struct spidermonkey_script script;
	struct spidermonkey_frame frame;
};

_Static_assert(sizeof(struct spidermonkey_scratch) <= sizeof(((struct script_scratch *)0)->own), "own");

static __always_inline struct spidermonkey_scratch *spidermonkey_scratch(const struct context *context)
{
	return (void *)script_scratch(context)->own;
}

/* The ScriptSource of a script, or 0 if this is not one. */
static __always_inline u64 read_script(const struct context *context, u64 address,
				       struct spidermonkey_script *script)
{
	script->address = address;
	if (!may_be_pointer(address) ||
	    !read_bytes(context, script, offsetof(struct spidermonkey_script, address), address))
		return 0;
	if (script->function && (!may_be_pointer(script->function) ||
				 user_u64(context, script->function + FUNCTION_SCRIPT) != address))
		return 0;
	if (!may_be_pointer(script->source_object) || !may_be_pointer(script->shared_data))
		return 0;
	u64 source = script->source_object + spidermonkey_layout(context)->source_object_source;

	return user_u64(context, source);
}

static __always_inline u64 bytecode_of(const struct context *context,
				       const struct spidermonkey_script *script)
{
	return user_u64(context, script->shared_data + SCRIPT_DATA) + BYTECODE_START;
}

static __always_inline void atom_text(const struct context *context, u64 atom, struct text *text)
{
	struct { u32 flags, length; u64 characters; } string;

	read_bytes(context, &string, sizeof(string), atom);
	u64 shift = spidermonkey_layout(context)->string_latin1_shift & 31;
	u64 is_inline = string.flags >> STRING_INLINE_SHIFT & 1;

	OPAQUE(is_inline);
	text->character_size = 2 - (string.flags >> shift & 1);
	text->size = string.length * text->character_size;
	text->address = string.characters + is_inline * (atom + 8 - string.characters);
}

/*
 * No two sources of a process have one id. The texts are the name, the file and the source notes;
 * the details are the script's address and its function's.
 */
static __always_inline u64 script_fingerprint(const struct context *context, u64 source,
					      const struct spidermonkey_script *script)
{
	const struct spidermonkey_layout *layout = spidermonkey_layout(context);
	u64 hash = mix(mix(script->address, script->extent), user_u32(context, source + SOURCE_ID));

	if (needs_description(context, hash, layout->names_round)) {
		struct description *description = blank_description(context);
		u64 atom = user_u64(context, script->function + FUNCTION_ATOM) & VALUE_PAYLOAD;
		u64 bytecode = bytecode_of(context, script);
		struct { u32 notes_end, code_size; } sizes;

		description->details[0] = script->address;
		description->details[1] = script->function;
		atom_text(context, atom, &description->texts[0]);
		/* A StringBox, in vm/SharedImmutableStringsCache.h, starts like a text. */
		read_bytes(context, &description->texts[1], 2 * sizeof(u64),
			   user_u64(context, source + layout->source_file));
		read_bytes(context, &sizes, sizeof(sizes), bytecode - BYTECODE_START);
		description->texts[2].address = bytecode + sizes.code_size;
		description->texts[2].size = sizes.notes_end - sizes.code_size - BYTECODE_START;
		describe_code(context, hash, script->line, description);
	}
	return hash;
}

/* How far into a JitCode (jit/JitCode.h) an address is. Negative if it is not in it. */
static __always_inline s64 offset_in_code(const struct context *context, u64 holder, u64 address)
{
	struct { u64 start, pool; u32 capacity, size; } code = {};

	if (may_be_pointer(holder))
		read_bytes(context, &code, sizeof(code), user_u64(context, holder));
	return address - code.start < code.size ? address - code.start : -1;
}

/*
 * Where frames are linked by their sizes, that of the innermost is not on the stack. The scan then
 * offers each place that looks like a frame's start, and the remains of older frames do too.
 */
static __always_inline u8 role_by_height(const struct context *context, const struct frame *frame,
					 u8 role, s64 place, u64 ion)
{
	u64 height = frame->registers.fp + 8 - frame->registers.sp;
	u64 ion_size = user_u32(context, ion + spidermonkey_layout(context)->ion_frame_size);

	if (!role)
		return may_be_pointer(ion) && height - ion_size < 24 ? ROLE_INLINE_CACHE : ROLE_UNKNOWN;
	if (role == ROLE_ION && height >= ion_size)
		return role;
	/* Just entered, after `push rbp`, or about to return. */
	if (height == 8 * place || (!height && (u8)user_u32(context, frame->registers.pc) == X86_RETURN))
		return height <= 8 ? role : ROLE_UNKNOWN;
	return ROLE_UNKNOWN;
}

/*
 * The callee token says which function a frame is for, but other kinds of frame may have a function
 * in its place. So something else must agree: the code, the frame's contents, or its callee.
 */
static __always_inline u8 role_in_script(const struct context *context, const struct frame *frame,
					 const struct spidermonkey_frame *words,
					 const struct spidermonkey_script *script, s64 *place)
{
	const struct spidermonkey_layout *layout = spidermonkey_layout(context);
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	u64 pc = frame->registers.pc, sp = frame->registers.sp, fp = frame->registers.fp;
	struct { u64 baseline, ion; } compiled = {};
	u8 role = ROLE_ION;

	if (may_be_pointer(script->jit_script))
		read_bytes(context, &compiled, sizeof(compiled),
			   script->jit_script + layout->jit_script_baseline);
	*place = offset_in_code(context, compiled.ion + ION_SCRIPT_METHOD, pc);
	if (*place < 0) {
		*place = offset_in_code(context, compiled.baseline, pc);
		role = *place < 0 ? ROLE_UNKNOWN : ROLE_BASELINE;
	}
	if (frame->key == GUESSED_FRAME && layout->ion_frame_size)
		return role_by_height(context, frame, role, *place, compiled.ion);
	/* To call WebAssembly directly, Ion's code builds a second frame that returns into itself. */
	if (words->return_value == DIRECT_WASM_CALL && !words->descriptor &&
	    pc - words->return_address < LONGEST_DIRECT_CALL)
		return ROLE_UNKNOWN;
	if (role || frame->key == GUESSED_FRAME)
		return role;
	u64 callees_descriptor = user_u64(context, sp);
	bool is_linked = layout->ion_frame_size ? callees_descriptor >> 8 <= fp - sp &&
							  fp - sp - (callees_descriptor >> 8) <= 16 :
						  cursor->callee_fp == sp - 16;

	is_linked &= callees_descriptor < LARGEST_DESCRIPTOR;
	if (words->flags & FRAME_IN_BASELINE_INTERPRETER &&
	    words->interpreter_script == script->address &&
	    fp - sp >= offsetof(struct spidermonkey_frame, caller_fp)) {
		*place = words->interpreter_pc - bytecode_of(context, script);
		/* Ion's code may leave the register as it was. A script starts at the interpreter's. */
		if (is_linked || !layout->ion_frame_size ||
		    offset_in_code(context, script->entry - 8, pc) >= 0)
			return ROLE_BASELINE_INTERPRETER;
	}
	*place = -1;
	if (is_linked)
		return (callees_descriptor & 15) <= LAST_SCRIPT_FRAME_TYPE ? ROLE_DISCARDED :
									     ROLE_UNKNOWN;
	/* The frame by which code calls into C++ holds the arguments of that call. */
	if (cursor->callee_fp || layout->ion_frame_size || !cursor->context.state || fp == sp ||
	    fp == cursor->exits[0] || fp == cursor->exits[1])
		return ROLE_UNKNOWN;
	return ROLE_INLINE_CACHE;
}

/* Ion's tables say in which slot of a frame each inlined function is. It may move before long. */
static __always_inline void note_slots(const struct context *context, u64 fp)
{
	context->walk->sample.signature += context->walk->sample.header.time;
	context->walk->is_urgent = 1; /* the tables go with the code */
#pragma nounroll
	for (int slot = -SLOTS_BELOW; slot < SLOTS_ABOVE; slot++) {
		struct script_note *note = (void *)add_notes(context, SCRIPT_NOTE_WORDS);
		u64 object = user_u64(context, fp + 8 * slot) & VALUE_PAYLOAD;

		if (!note)
			return;
		*note = (struct script_note){ .value = 8 * slot, .kind = SPIDERMONKEY_SLOT };
		if (may_be_pointer(object))
			read_user(context, &note->subject, object + FUNCTION_SCRIPT);
		else
			context->walk->note_words -= SCRIPT_NOTE_WORDS;
	}
}

static __always_inline u64 script_in(const struct context *context, u64 token)
{
	u64 address = token & ~3ULL;

	if (token & TOKEN_IS_SCRIPT || !may_be_pointer(address))
		return address;
	return user_u64(context, address + FUNCTION_SCRIPT);
}

/* For the script that was read last. Returns false if the frame is not that script's. */
static __always_inline bool note_script_code(const struct context *context, struct frame *frame,
					     const struct spidermonkey_frame *words, u64 source)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	struct spidermonkey_script *script = &spidermonkey_scratch(context)->script;
	s64 place;
	u8 role = role_in_script(context, frame, words, script, &place);

	if (!role)
		return false;
	u64 fingerprint = script_fingerprint(context, source, script);
	u64 key = note_generated_frame(context, frame, role, fingerprint, place);

	if (role == ROLE_ION && frame->registers.pc != context->walk->registers[REGISTER_PC] &&
	    context->walk->runtime_calls < MAX_CALLS_FOR_SLOTS * pieces_of_a_call(context) &&
	    needs_description(context, key, spidermonkey_layout(context)->names_round))
		cursor->slots_fp = frame->registers.fp;
	return true;
}
