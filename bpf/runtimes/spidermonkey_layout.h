/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the parts of SpiderMonkey's pass share. Paths in all of them are under Firefox's js/src. */

#define SPIDERMONKEY_PATH_STEPS 4
#define SPIDERMONKEY_PATH_END 0xffff
#define SPIDERMONKEY_MODULES 3 /* of WebAssembly, in one stack */

/* Offsets that lead from one pointer to the next. */
struct spidermonkey_path {
	u16 steps[SPIDERMONKEY_PATH_STEPS];
};

/* Offsets, named after the struct and its member. runtimes/spidermonkey/releases.py has them. */
struct spidermonkey_layout {
	u64 names_round; /* see needs_description */
	u64 module_start; /* of the native code that it is part of */
	u64 module_size;
	struct state_shape context;
	u16 activation_kind;
	u16 activation_size;
	u16 source_object_source;
	u16 source_file;
	u16 string_latin1_shift;
	u16 jit_script_baseline; /* Ion's follows it */
	u16 ion_frame_size; /* only where frames are linked by their sizes */
	u16 instance_code;
	u16 code_blocks; /* 0 where a module has one block for each tier */
	u16 range_size;
	u16 range_kind;
	/* These start at a module's Code. */
	struct spidermonkey_path module_kind;
	struct spidermonkey_path name_count;
	struct spidermonkey_path names;
	struct spidermonkey_path name_bytes;
	struct spidermonkey_path file;
	struct spidermonkey_path asm_js_names;
	struct spidermonkey_path asm_js_file;
};

/* These follow the interpreter's frames, which end with NOTE_END. */
enum spidermonkey_note {
	SPIDERMONKEY_EXIT = NOTE_OWN, /* subject: where an activation last left generated code */
	SPIDERMONKEY_FRAME, /* subject: its key; value: its frame pointer; then its address and role */
	SPIDERMONKEY_FUNCTION, /* of that frame. Subject: a fingerprint; value: a place in the code */
	SPIDERMONKEY_SLOT, /* value: an offset from its frame pointer; subject: that function's script */
};

/* What a frame of generated code is. */
enum spidermonkey_role {
	ROLE_UNKNOWN,
	ROLE_STUB, /* its place is 1 if the frame is no script's, whatever its address */
	ROLE_BASELINE_INTERPRETER, /* its place is in the bytecode; the others' are in their code */
	ROLE_BASELINE,
	ROLE_ION,
	ROLE_DISCARDED, /* its function no longer has this code */
	ROLE_INLINE_CACHE, /* code that runs in its function's frame */
	ROLE_WASM_BASELINE,
	ROLE_WASM_ION,
	ROLE_WASM_STUB,
};

enum spidermonkey_phase {
	PHASE_CONTEXT,
	PHASE_ACTIVATIONS,
	PHASE_SCAN,
	PHASE_FRAMES,
	PHASE_WASM,
};

struct spidermonkey_cursor {
	struct state_search context;
	u64 phase;
	u64 activation;
	u64 interpreter_frame;
	u64 interpreter_pc;
	u64 exits[2]; /* of the innermost activations: one of them may be starting or ending */
	u64 position; /* of the scan */
	u64 last_word;
	u64 scan_end;
	u64 guesses;
	u64 frame_count; /* the walk's frames, and after them those that the scan has found */
	u64 index;
	u64 callee_fp; /* of the last frame that was known for generated code */
	u64 slots_fp; /* of a frame whose slots are to be noted; one for each call */
	u64 modules[SPIDERMONKEY_MODULES];
};

_Static_assert(sizeof(struct spidermonkey_cursor) <= sizeof(((struct walk *)0)->cursor), "cursor");

static __always_inline const struct spidermonkey_layout *
spidermonkey_layout(const struct context *context)
{
	return (const void *)context->runtime->layout;
}

static __always_inline struct spidermonkey_cursor *spidermonkey_cursor(const struct context *context)
{
	return (void *)context->walk->cursor;
}

static __always_inline bool is_spidermonkeys_own(const struct context *context, u64 address)
{
	const struct spidermonkey_layout *layout = spidermonkey_layout(context);

	return address - layout->module_start < layout->module_size;
}

/* Gives a frame its key. The agent finds that of a frame which it has walked by the note. */
static __always_inline u64 note_generated_frame(const struct context *context, struct frame *frame,
						u8 role, u64 fingerprint, s32 place)
{
	struct script_note *notes = (void *)add_notes(context, 2 * SCRIPT_NOTE_WORDS);
	u64 address = frame->registers.pc;
	/* Other code may come to be at the same address, even for the same function. */
	u64 key = runtime_key(mix(mix(mix(fingerprint + place, address), role),
				  user_u64(context, address)));

	frame->key = key;
	add_to_signature(context, key);
	if (notes) {
		notes[0] = (struct script_note){ key, frame->registers.fp, address, role,
						 SPIDERMONKEY_FRAME };
		notes[1] = (struct script_note){ fingerprint, place, .kind = SPIDERMONKEY_FUNCTION };
	}
	return key;
}
