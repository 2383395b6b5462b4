/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Steps over the frames of HotSpot's generated code, and notes what ran in each.
 * runtimes/hotspot/stepper.py takes the same steps on a copy, and those that are left to it.
 * Other paths are in OpenJDK's src/hotspot.
 */

#define HOTSPOT_HEAPS 3
#define HOTSPOT_HOPS_PER_LAP 3 /* two hops reach 64 kB back, and few methods are larger */
#define HOTSPOT_FREE_SEGMENT 0xff /* share/memory/heap.cpp */
#define HOTSPOT_SEEN_BITS 16 /* a large program runs some ten thousand methods */
#define HOTSPOT_HASHED_WORDS 4
#define HOTSPOT_NO_BCI 0xffffffff

/* An interpreter frame, from its frame pointer (cpu/x86/frame_x86.hpp and its like). */
#define HOTSPOT_SENDER_SP -8
#define HOTSPOT_LAST_SP -16
#define HOTSPOT_METHOD -24
#define HOTSPOT_LOCALS_ABOVE_END 16 /* of the frame's fixed part, as is the next */
#define HOTSPOT_BCP_ABOVE_END 8
#if HAS_LINK_REGISTER
#define HOTSPOT_REGISTER_BCP 22 /* rbcp, in cpu/aarch64/assembler_aarch64.hpp */
#else
#define HOTSPOT_REGISTER_BCP 2 /* r13; see cpu/x86/templateTable_x86.cpp */
#endif

/* The first eight bytes of a blob's name say what it is (share/code/codeBlob.cpp, nmethod.cpp). */
#define BLOB_NMETHOD 0x00646f6874656d6e /* "nmethod" */
#define BLOB_NATIVE_NMETHOD 0x6e2065766974616e /* "native n" */
#define BLOB_VTABLE 0x6320656c62617476 /* "vtable c" */
#define BLOB_ROUTINES 0x74756f5262757453 /* "StubRout" */
#define BLOB_DEOPTIMIZATION 0x696d6974706f6544 /* "Deoptimi" */
#define BLOB_UNCOMMON_TRAP 0x6e6f6d6d6f636e55 /* "Uncommon" */

struct hotspot_layout {
	u64 code_start;
	u64 code_size;
	u64 heap_starts[HOTSPOT_HEAPS]; /* ascending; an unused one is above all code */
	u64 segment_maps[HOTSPOT_HEAPS];
	u64 interpreter_start;
	u64 interpreter_size;
	u64 running_start; /* the part of the interpreter to which no Java method returns */
	u64 running_size;
	u64 call_stub_return;
	u64 collection_count;
	u64 scan_count; /* if the JVM shows none, any address that can be read */
	/* How a reference in the Java heap becomes an address. */
	u64 reference_mask;
	u64 heap_base;
	u64 colour_mask; /* the bits that generational ZGC sets even in a null */
	u64 colour_bits; /* the address of how many low bits to drop, or 0 */
	u64 stale_colours; /* the address of the mask that tells an outdated reference, or 0 */
	u32 relative_mask; /* all ones if a blob keeps offsets, not addresses, of its parts */
	u16 segment_shift;
	u16 block_size;
	u16 block_used;
	u16 blob_name;
	u16 blob_frame_size;
	u16 blob_frame_complete;
	u16 blob_code;
	u16 blob_size;
	u16 compile_id;
	u16 deopt_handler;
	u16 deopt_mh_handler;
	u16 original_pc_offset;
	u16 method_constants;
	u16 constants_pool;
	u16 constants_code_size;
	u16 constants_name_index;
	u16 constants_size;
	u16 pool_holder;
	u16 pool_size;
	u16 class_name;
	u16 symbol_length;
	u16 symbol_body;
	u16 symbol_hash;
	u16 fixed_frame;
	u16 heap_shift;
	/* Fields of Continuation and StackChunk. All are 0 unless virtual threads are followed. */
	u16 continuation_tail;
	u16 continuation_mounted;
	u16 chunk_parent;
	u16 chunk_sp;
	u16 chunk_bottom;
	u16 chunk_frames;
};

/* One for each frame in generated code. A sample's first counts scans and collections. */
struct hotspot_note {
	u32 sp;
	u32 position; /* a bytecode index, or the pc's offset from the blob */
	u64 subject; /* a Method or a blob */
	u64 identity; /* the tags of the method's names, a compile id, or the start of a stub's name */
};

struct hotspot_cursor {
	u64 segment; /* plus one, while the search for a blob spans laps */
	u64 spare_laps;
	u64 blob;
	u64 blob_name;
	u64 key; /* of the frame that was noted last */
	/* For hotspot_continuations.h. */
	u64 chunk;
	u64 chunk_end; /* 0 while the walk is on the thread's own stack */
	u64 entry;
	u64 barrier_key;
	u64 frames_before_barrier;
	struct frame_registers barrier;
};

BPF_ARRAY(hotspot_seen, u64, 1 << HOTSPOT_SEEN_BITS);

static __always_inline const struct hotspot_layout *hotspot_layout(const struct context *context)
{
	return (const void *)context->runtime->layout;
}

static __always_inline struct hotspot_cursor *hotspot_cursor(const struct context *context)
{
	return (void *)context->walk->cursor;
}

static __always_inline bool is_hotspot_code(const struct context *context, u64 pc)
{
	return pc - hotspot_layout(context)->code_start < hotspot_layout(context)->code_size;
}

static __always_inline bool is_nmethod(u64 name)
{
	return name == BLOB_NMETHOD || name == BLOB_NATIVE_NMETHOD;
}

static __always_inline struct hotspot_note *add_hotspot_note(const struct context *context)
{
	return (void *)add_notes(context, sizeof(struct hotspot_note) / sizeof(u64));
}

/* Until the next scan or collection nothing is freed, so the agent may finish the walk later. */
static __always_inline void begin_hotspot_walk(const struct context *context)
{
	struct hotspot_note *note = add_hotspot_note(context);

	if (note) {
		note->sp = note->subject = 0;
		note->position = user_u32(context, hotspot_layout(context)->scan_count);
		note->identity = user_u32(context, hotspot_layout(context)->collection_count);
	}
}

static __always_inline bool note_hotspot_frame(const struct context *context, u32 position,
					       u64 subject, u64 identity)
{
	struct hotspot_note *note = add_hotspot_note(context);
	u64 key = mix(mix(0, subject), identity);
	int slot = key >> (64 - HOTSPOT_SEEN_BITS);

	if (!note)
		return false;
	note->sp = context->walk->sample.next.sp;
	note->position = position;
	note->subject = subject;
	note->identity = identity;
	hotspot_cursor(context)->key = runtime_key(mix(key, position));
	u64 *seen = hotspot_seen.lookup(&slot);

	if (seen && *seen != key) {
		*seen = key;
		context->walk->is_urgent = 1;
	}
	return true;
}

/* Records the frame, and moves on to the caller whose return address lies just below `top`. */
static __always_inline u32 leave_hotspot_frame(const struct context *context, u64 top, u64 sp,
					       bool saved_fp, bool is_java)
{
	struct sample *sample = &context->walk->sample;
	struct frame *frame = user_frame(sample, sample->user_frames);
	u64 link[2];

	if (!frame || sp <= sample->next.sp || !read_bytes(context, link, sizeof(link), top - 16))
		return OUTCOME_FOR_AGENT;
	link[1] &= ADDRESS_MASK;
	/* Even a call from C goes through a stub. */
	if (is_java && !is_hotspot_code(context, link[1]))
		return OUTCOME_FOR_AGENT;
	add_frame(context, frame, sample->next.pc - (sample->flags & SAMPLE_AT_RETURN_ADDRESS) / 4,
		  hotspot_cursor(context)->key);
	sample->flags = (sample->flags | SAMPLE_AT_RETURN_ADDRESS) & ~SAMPLE_SP_IN_DOUBT;
	sample->next.pc = link[1];
	sample->next.sp = sp;
	if (saved_fp)
		sample->next.fp = link[0];
	sample->user_frames++;
	return STILL_WALKING;
}

/*
 * 32 bits that tell a Symbol from any that comes to have its place. Its own random hash has only
 * 16, so its address and the end of its text, where generated names differ, are mixed in.
 * 0 on a page of the class archive that was never used.
 */
static __always_inline u64 symbol_tag(const struct context *context, u64 slot)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	u64 symbol = user_u64(context, slot), header = user_u64(context, symbol);
	u64 length = (u16)(header >> (8 * layout->symbol_length & 63));
	u64 hash = mix(symbol, length << 16 | (u16)(header >> (8 * layout->symbol_hash & 63)));
	u64 end[HOTSPOT_HASHED_WORDS] = {}, size = clamp_below(length, sizeof(end));

	read_bytes(context, end, size, symbol + layout->symbol_body + length - size);
#pragma unroll
	for (int i = 0; i < HOTSPOT_HASHED_WORDS; i++)
		hash = mix(hash, end[i]);
	/* No text starts with a zero byte. */
	s64 negative_if_read = -(s64)(end[0] & 0xff);

	OPAQUE(negative_if_read);
	return (hash >> 32 | 1) & negative_if_read >> 63;
}

static __always_inline bool note_interpreted(const struct context *context, bool is_leaf)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	struct frame_registers *frame = &context->walk->sample.next;

	if (frame->sp + layout->fixed_frame > frame->fp)
		return false;
	/*
	 * Before a frame is built and after it is removed, the register may point at an older one.
	 * That one is in a call, and so has saved its stack pointer.
	 */
	if (frame->pc - layout->running_start < layout->running_size &&
	    user_u64(context, frame->fp + HOTSPOT_LAST_SP))
		return false;
	u64 method = user_u64(context, frame->fp + HOTSPOT_METHOD);
	u64 constants = user_u64(context, method + layout->method_constants);
	u64 pool = user_u64(context, constants + layout->constants_pool);
	u64 code = constants + layout->constants_size;
	u16 code_size = user_u32(context, constants + layout->constants_code_size);
	u64 bci = context->walk->registers[HOTSPOT_REGISTER_BCP] - code;

	if (!is_leaf || bci >= code_size)
		bci = user_u64(context, frame->fp - layout->fixed_frame + HOTSPOT_BCP_ABOVE_END) - code;
	if (!code_size)
		bci = HOTSPOT_NO_BCI;
	else if (bci >= code_size)
		return false;
	u64 holder = user_u64(context, pool + layout->pool_holder);
	u16 name_index = user_u32(context, constants + layout->constants_name_index);
	u64 identity = symbol_tag(context, holder + layout->class_name) << 32 |
		       symbol_tag(context, pool + layout->pool_size + name_index * sizeof(u64));

	return holder && note_hotspot_frame(context, bci, method, identity);
}

/*
 * Each byte of a heap's segment map says how far to go back towards the start of a block.
 * Sets the cursor's blob, or its segment if that takes another lap, or neither.
 */
static __always_inline void find_blob(const struct context *context, u64 pc)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	struct hotspot_cursor *cursor = hotspot_cursor(context);
	u64 second = layout->heap_starts[1] - 1 - pc, third = layout->heap_starts[2] - 1 - pc;

	OPAQUE(second);
	OPAQUE(third);
	u64 heap = (second >> 63) + (third >> 63), shift = layout->segment_shift & 15;
	u64 start = layout->heap_starts[heap], map = layout->segment_maps[heap];
	u64 segment = cursor->segment ? cursor->segment - 1 : (pc - start) >> shift;
	u8 hop;

	cursor->segment = cursor->blob = 0;
#pragma unroll
	for (int i = 0; i < HOTSPOT_HOPS_PER_LAP; i++) {
		read_bytes(context, &hop, 1, map + segment);
		if (hop == HOTSPOT_FREE_SEGMENT)
			return;
		if (!hop)
			break;
		segment -= hop;
	}
	u64 block = start + (segment << shift);

	if (hop)
		cursor->segment = segment + 1;
	else if ((u8)user_u32(context, block + layout->block_used))
		cursor->blob = block + layout->block_size;
}

/* The low half of the address of a part of a blob. */
static __always_inline u32 blob_part(const struct context *context, u64 blob, u16 field)
{
	return user_u32(context, blob + field) + (blob & hotspot_layout(context)->relative_mask);
}

static __always_inline bool note_blob(const struct context *context, u64 blob, u64 name)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	struct frame_registers *frame = &context->walk->sample.next;
	u64 pc = frame->pc;

	if (is_nmethod(name)) {
		name = user_u32(context, blob + layout->compile_id);
		/* Deoptimisation redirects the return address, and keeps the true one in the frame. */
		if ((u32)pc == blob_part(context, blob, layout->deopt_handler) ||
		    (u32)pc == blob_part(context, blob, layout->deopt_mh_handler))
			pc = user_u64(context,
				      frame->sp + user_u32(context, blob + layout->original_pc_offset));
	}
	return note_hotspot_frame(context, pc - blob, blob, name);
}

static __always_inline s64 blob_frame_size(const struct context *context, u64 blob)
{
	return (s32)user_u32(context, blob + hotspot_layout(context)->blob_frame_size) * 8LL;
}

#if !HAS_LINK_REGISTER
#include "runtimes/hotspot_continuations.h"
#endif

static __always_inline u32 step_hotspot_frame(const struct context *context)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	struct hotspot_cursor *cursor = hotspot_cursor(context);
	struct sample *sample = &context->walk->sample;
	struct frame_registers *frame = &sample->next;
	bool is_leaf = !(sample->flags & SAMPLE_AT_RETURN_ADDRESS), is_java = true;
	u64 top = frame->fp + 16, sp = top;

	if (is_leaf && sample->user_frames)
		return OUTCOME_FOR_AGENT; /* a signal's handler has the other registers */
	if (frame->pc - layout->interpreter_start < layout->interpreter_size) {
		if (!note_interpreted(context, is_leaf))
			return OUTCOME_FOR_AGENT;
		sp = user_u64(context, frame->fp + HOTSPOT_SENDER_SP);
		/* On arm64 the frame may begin in the unused end of an interpreted caller's. */
		if (HAS_LINK_REGISTER && sp < top)
			sp = top;
#if !HAS_LINK_REGISTER
		if (cursor->chunk_end) {
			u64 slot = frame->fp - layout->fixed_frame + HOTSPOT_LOCALS_ABOVE_END;
			u64 end = frame->fp + 8 * (user_u64(context, slot) + 1);

			return leave_frozen_frame(context, top, frame->fp + 8 * sp, end);
		}
#endif
	} else if (frame->pc == layout->call_stub_return) {
		is_java = false;
		cursor->key = runtime_key(0);
	} else {
		find_blob(context, frame->pc);
		if (cursor->segment && ++cursor->spare_laps <= MAX_SPARE_LAPS)
			return STILL_WALKING;
		u64 blob = cursor->blob;
		u64 name = user_u64(context, user_u64(context, blob + layout->blob_name));

		cursor->blob_name = name;
		if (!name || !note_blob(context, blob, name))
			return OUTCOME_FOR_AGENT;
		if (!(sample->flags & SAMPLE_AT_RETURN_ADDRESS))
			return AT_RUNTIME_LEAF;
		top = sp = frame->sp + blob_frame_size(context, blob);
#if !HAS_LINK_REGISTER
		if (cursor->chunk_end)
			return leave_frozen_frame(context, top, sp, top + 16);
		if (name == BLOB_ROUTINES && is_return_barrier(context))
			return AT_RUNTIME_LEAF;
#endif
		/* These two rebuild the frames above them as they run. */
		if (name == BLOB_DEOPTIMIZATION || name == BLOB_UNCOMMON_TRAP || frame->sp & 15)
			return OUTCOME_FOR_AGENT;
	}
	return leave_hotspot_frame(context, top, sp, true, is_java);
}

static __always_inline u32 step_hotspot(const struct context *context)
{
	u32 outcome = step_hotspot_frame(context);

#if !HAS_LINK_REGISTER
	if (outcome == OUTCOME_FOR_AGENT && hotspot_cursor(context)->chunk_end)
		return give_up_continuation(context);
#endif
	return outcome;
}

#include "runtimes/hotspot_MACHINE.h"
