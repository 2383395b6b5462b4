/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Notes one thread's JavaScript and WebAssembly. The interpreter's frames are on the heap, and are
 * reached from the thread's activations. All others are frames of the walk; where that has stopped
 * short, a scan of the stack finds them. runtimes/spidermonkey reads the notes.
 */

#include "runtimes/spidermonkey_layout.h"
#include "runtimes/spidermonkey_scripts.h"
#include "runtimes/spidermonkey_wasm.h"

#define SPIDERMONKEY_INTERPRETED_PER_CALL 16
#define SPIDERMONKEY_WORDS_PER_CALL 256
#define SPIDERMONKEY_FRAMES_PER_CALL 24
#define SPIDERMONKEY_NATIVE_PER_LAP 8
#define SPIDERMONKEY_WASM_PER_CALL 16
#define SPIDERMONKEY_MAX_GUESSES 4
#define ACTIVATION_PREVIOUS 16 /* vm/Activation.h */
#define FRAME_RUNS_IN_JIT 0x100 /* vm/Stack.h */
#define SCRIPT_FRAME_WORDS 4 /* in the header of such a frame, where sizes link them */
#if HAS_LINK_REGISTER
#define INSTANCE_REGISTER 23 /* jit/arm64/Assembler-arm64.h */
#else
#define INSTANCE_REGISTER 1 /* r14; jit/x64/Assembler-x64.h */
#endif

/* The start of an InterpreterFrame, in vm/Stack.h. */
struct interpreter_frame {
	u64 flags;
	u64 script;
	u64 others[3];
	u64 previous;
	u64 previous_pc;
};

/* These go after the walk's own frames, and are not sent. */
static __always_inline void offer_frame(const struct context *context, u64 pc, u64 sp, u64 fp,
					u64 key)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	struct frame *frame = user_frame(&context->walk->sample, cursor->frame_count);

	if (frame) {
		*frame = (struct frame){ { pc & ADDRESS_MASK, sp, fp }, key };
		cursor->frame_count++;
	}
}

static __always_inline u64 next_address(const struct sample *sample)
{
	return sample->next.pc - (sample->flags & SAMPLE_AT_RETURN_ADDRESS) / 4;
}

static __always_inline void leave_activation(const struct context *context)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);

	cursor->interpreter_frame = 0;
	cursor->activation = user_u64(context, cursor->activation + ACTIVATION_PREVIOUS);
}

/* Looks at one activation of generated code, or one frame of the interpreter's. */
static __always_inline void note_activation(const struct context *context)
{
	const struct spidermonkey_layout *layout = spidermonkey_layout(context);
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	/* An InterpreterActivation's own members. A JitActivation's first is its exit frame. */
	struct { u64 sp, pc, frame, entry_frame; } own;
	struct spidermonkey_script *script = &spidermonkey_scratch(context)->script;
	struct interpreter_frame frame;

	read_bytes(context, &own, sizeof(own), cursor->activation + layout->activation_size);
	if ((u8)user_u32(context, cursor->activation + layout->activation_kind)) {
		add_script_note(context, SPIDERMONKEY_EXIT, own.sp, 0);
		if (!cursor->exits[1]) {
			cursor->exits[1] = cursor->exits[0];
			cursor->exits[0] = own.sp;
		}
		/* A scan may not find this frame, since its callee is native code. */
		if (own.sp && context->walk->sample.outcome >= OUTCOME_NO_MAPPING)
			offer_frame(context, user_u64(context, own.sp + 8) - 1, own.sp + 16,
				    user_u64(context, own.sp), 0);
		cursor->scan_end = cursor->activation;
		return leave_activation(context);
	}
	if (!cursor->interpreter_frame) {
		cursor->interpreter_frame = own.frame;
		cursor->interpreter_pc = own.pc;
	}
	read_bytes(context, &frame, sizeof(frame), cursor->interpreter_frame);
	u64 source = read_script(context, frame.script, script);

	if (!source) {
		add_signed_note(context, NOTE_BROKEN, 0, 0); /* it is starting or ending */
		return leave_activation(context);
	}
	/* A loop that got hot goes on in a frame of generated code. */
	if (!(frame.flags & FRAME_RUNS_IN_JIT))
		note_script_frame(context, NOTE_FRAME,
				  script_fingerprint(context, source, script),
				  cursor->interpreter_pc - bytecode_of(context, script));
	if (cursor->interpreter_frame == own.entry_frame || !frame.previous) {
		note_anchored_entry(context, cursor->activation);
		return leave_activation(context);
	}
	cursor->interpreter_frame = frame.previous;
	cursor->interpreter_pc = frame.previous_pc;
}

/* A leaf that is building or leaving its frame has its return address at the top of the stack. */
static __always_inline void offer_leaf_frames(const struct context *context)
{
	u64 *registers = context->walk->registers;
	u64 pc = registers[REGISTER_PC], sp = registers[REGISTER_SP], fp = registers[REGISTER_FP];

	if (is_spidermonkeys_own(context, pc))
		return;
#pragma nounroll
	for (u64 slot = sp; slot != sp + 16; slot += 8) {
		offer_frame(context, pc, sp, slot - 8, GUESSED_FRAME);
		offer_frame(context, user_u64(context, slot) - 1, slot + 8, fp, 0);
	}
#if HAS_LINK_REGISTER
	offer_frame(context, registers[REGISTER_LINK] - 1, sp, fp, 0);
#endif
	note_module_of(context, registers[INSTANCE_REGISTER]);
}

/*
 * Offers the caller's frame wherever the stack seems to hold a call's link to it. It is safe to be
 * wrong: a note counts only if the agent's own walk arrives at the same frame and address.
 */
static __always_inline void scan_word(const struct context *context)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	struct sample *sample = &context->walk->sample;
	u64 position = cursor->position, last = cursor->last_word, word = 0;

	read_stack(context, &word, position);
	cursor->last_word = word;
	cursor->position += 8;
	if (last - position < cursor->scan_end - position && word >> 32 &&
	    !is_spidermonkeys_own(context, word & ADDRESS_MASK)) {
		/* A saved frame pointer, which may have a tag, and a return address. */
		offer_frame(context, word - 1, position + 8, last & ~7ULL, 0);
	} else if (spidermonkey_layout(context)->ion_frame_size && word < LARGEST_DESCRIPTOR &&
		   word >> 4 & 7 && last >> 32) {
		/* A return address, and a descriptor with the sizes of the header and the caller. */
		u64 header = word >> 4 & 7;

		offer_frame(context, last - 1, position, position - 16 + 8 * header + (word >> 8), 0);
		if (header == SCRIPT_FRAME_WORDS && cursor->guesses++ < SPIDERMONKEY_MAX_GUESSES)
			offer_frame(context, next_address(sample), sample->next.sp, position - 16,
				    GUESSED_FRAME);
	}
}

/* The next frame that may be in generated code, if one is near. */
static __always_inline struct frame *next_foreign_frame(const struct context *context)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);

#pragma nounroll
	for (int i = 0; i < SPIDERMONKEY_NATIVE_PER_LAP && cursor->index < cursor->frame_count; i++) {
		struct frame *frame = user_frame(&context->walk->sample, cursor->index++);

		if (frame && !is_spidermonkeys_own(context, frame->registers.pc))
			return frame;
	}
	return NULL;
}

static __always_inline void note_next_frame(const struct context *context)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	struct frame *frame = next_foreign_frame(context);
	struct spidermonkey_script *script = &spidermonkey_scratch(context)->script;
	struct spidermonkey_frame *words = &spidermonkey_scratch(context)->frame;

	if (!frame || frame->registers.fp + 8 - frame->registers.sp > LARGEST_STACK)
		return;
	u64 fp = frame->registers.fp;

	read_bytes(context, words, sizeof(*words), fp - offsetof(struct spidermonkey_frame, caller_fp));
	u64 source = read_script(context, script_in(context, words->token), script);

	if (source && note_script_code(context, frame, words, source)) {
		cursor->callee_fp = fp;
		return;
	}
	if (frame->key == GUESSED_FRAME)
		return;
	/* A WebAssembly frame that was entered from outside has its instance there; wasm/WasmFrame.h. */
	note_module_of(context, words->descriptor);
	if ((words->descriptor < LARGEST_DESCRIPTOR && (words->descriptor & 15) <= LAST_FRAME_TYPE) ||
	    is_spidermonkeys_own(context, words->return_address & ADDRESS_MASK)) {
		note_generated_frame(context, frame, ROLE_STUB, 0, !source);
		cursor->callee_fp = fp;
	}
}

/* Each module has a turn at the frames. */
static __always_inline void note_next_wasm_frame(const struct context *context)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	struct frame *frame = next_foreign_frame(context);

	if (frame)
		note_wasm_code(context, frame, cursor->modules[0]);
	if (cursor->index >= cursor->frame_count) {
		cursor->index = 0;
		cursor->modules[0] = cursor->modules[1];
		cursor->modules[1] = cursor->modules[2];
		cursor->modules[2] = 0;
	}
}

static __always_inline void begin_activations(const struct context *context)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	struct sample *sample = &context->walk->sample;
	u64 state = cursor->context.state, link = spidermonkey_layout(context)->context.link;

	add_script_note(context, NOTE_STATE, 0, 0);
	cursor->phase = PHASE_ACTIVATIONS;
	cursor->activation = state ? user_u64(context, state + link) : 0;
	cursor->frame_count = sample->user_frames;
	if (sample->outcome >= OUTCOME_NO_MAPPING)
		offer_frame(context, next_address(sample), sample->next.sp, sample->next.fp, 0);
}

static __always_inline void begin_scan(const struct context *context)
{
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	struct sample *sample = &context->walk->sample;

	add_signed_note(context, NOTE_END, 0, 0);
	cursor->phase = PHASE_SCAN;
	cursor->position = cursor->scan_end;
	if (sample->outcome >= OUTCOME_NO_MAPPING && cursor->scan_end - sample->next.sp < LARGEST_STACK)
		cursor->position = sample->next.sp;
}

/* Returns true to be called again. Each loop ends in a barrier, so that its laps look alike. */
static __always_inline bool collect_spidermonkey(const struct context *context)
{
	const struct spidermonkey_layout *layout = spidermonkey_layout(context);
	struct spidermonkey_cursor *cursor = spidermonkey_cursor(context);
	int pieces = pieces_of_a_call(context);

	if (cursor->phase == PHASE_CONTEXT) {
		if (!find_thread_state(context, &layout->context, &cursor->context))
			return true;
		begin_activations(context);
	}
#pragma nounroll
	for (int i = 0; i < SPIDERMONKEY_INTERPRETED_PER_CALL / pieces && cursor->activation; i++) {
		note_activation(context);
		asm volatile("" ::: "memory");
	}
	if (cursor->activation)
		return true;
	if (cursor->phase == PHASE_ACTIVATIONS)
		begin_scan(context);
	asm volatile("" ::: "memory");
#pragma nounroll
	for (int i = 0; i < SPIDERMONKEY_WORDS_PER_CALL / pieces; i++) {
		if (cursor->position >= cursor->scan_end)
			break;
		scan_word(context);
		asm volatile("" ::: "memory");
	}
	if (cursor->position < cursor->scan_end)
		return true;
	if (cursor->phase == PHASE_SCAN) {
		offer_leaf_frames(context);
		cursor->phase = PHASE_FRAMES;
	}
	asm volatile("" ::: "memory");
	if (cursor->phase == PHASE_FRAMES) {
#pragma nounroll
		for (int i = 0; i < SPIDERMONKEY_FRAMES_PER_CALL / pieces; i++) {
			if (cursor->index >= cursor->frame_count || cursor->slots_fp)
				break;
			note_next_frame(context);
			asm volatile("" ::: "memory");
		}
		if (cursor->slots_fp)
			note_slots(context, cursor->slots_fp);
		cursor->slots_fp = 0;
		if (cursor->index < cursor->frame_count)
			return true;
		cursor->phase = PHASE_WASM;
		cursor->index = 0;
	}
	asm volatile("" ::: "memory");
#pragma nounroll
	for (int i = 0; i < SPIDERMONKEY_WASM_PER_CALL / pieces && cursor->modules[0]; i++) {
		note_next_wasm_frame(context);
		asm volatile("" ::: "memory");
	}
	return cursor->modules[0];
}
