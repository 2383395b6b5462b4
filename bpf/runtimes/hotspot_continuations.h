/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Follows a virtual thread's callers into the heap.
 *
 * A thread that yields has its frames moved into a StackChunk. When it runs again only the newest
 * come back, and the oldest of those returns to a stub, the barrier, which fetches more. The chunk
 * changes at each yield, so only a walk at the moment of the sample can read it.
 * See share/runtime/continuationFreezeThaw.cpp and cpu/x86/stackChunkFrameStream_x86.inline.hpp.
 */

/* The barrier begins with mov rsp, [r15 + n] (generate_cont_thaw in stubGenerator_x86_64.cpp). */
#define X86_LOAD_RSP_FROM_THREAD 0xa78b49
/* ContinuationEntry, which is the frame of enterSpecial (share/runtime/continuationEntry.hpp). */
#define JAVA_ENTRY_PARENT 8 /* an empty member comes first */
#define JAVA_ENTRY_CONTINUATION 16
#define JAVA_ENTRY_ARGUMENT_WORDS 36
#define JAVA_ENTRY_SIZE 64
#define MAX_ARGUMENT_PAIRS 8 /* that the oldest frame on the stack may have between it and that */
#define MAX_EMPTY_CHUNKS 2

/* For a return address in a blob of stubs. */
static __always_inline bool is_return_barrier(const struct context *context)
{
	u32 code = user_u32(context, context->walk->sample.next.pc);

	return hotspot_layout(context)->chunk_frames && (code & 0xffffff) == X86_LOAD_RSP_FROM_THREAD;
}

/* What a field refers to. 0 if nothing, or if ZGC may have moved that since the field was used. */
static __always_inline u64 referent(const struct context *context, u64 field)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	u64 reference = user_u64(context, field) & layout->reference_mask;

	if (layout->stale_colours && reference & user_u64(context, layout->stale_colours))
		return 0;
	if (layout->colour_bits)
		reference >>= user_u32(context, layout->colour_bits) & 63;
	return reference ? layout->heap_base + (reference << (layout->heap_shift & 63)) : 0;
}

/* The frame of enterSpecial, or 0. Only the callee's arguments lie between the barrier and it. */
static __always_inline u64 find_continuation_entry(const struct context *context, u64 sp)
{
#pragma nounroll
	for (u64 pairs = 0; pairs <= MAX_ARGUMENT_PAIRS; pairs++) {
		u64 entry = sp + 16 * pairs;

		if ((user_u32(context, entry + JAVA_ENTRY_ARGUMENT_WORDS) + 1ULL) / 2 == pairs &&
		    !user_u64(context, entry + JAVA_ENTRY_PARENT) &&
		    is_hotspot_code(context, user_u64(context, entry + JAVA_ENTRY_SIZE + 8)))
			return entry;
	}
	return 0;
}

/* A frame in a chunk keeps its caller's frame pointer as a distance in words. */
static __always_inline bool go_to_frozen_caller(const struct context *context, u64 top, u64 sp)
{
	struct frame_registers *next = &context->walk->sample.next;
	u64 link[2];

	read_bytes(context, link, sizeof(link), top - 16);
	next->pc = link[1];
	next->sp = sp;
	next->fp = top - 16 + 8 * link[0];
	return is_hotspot_code(context, link[1]);
}

/* Records a frame in a chunk. `end` is where the frame ends, with its arguments or nearly. */
static __always_inline u32 leave_frozen_frame(const struct context *context, u64 top, u64 sp, u64 end)
{
	struct hotspot_cursor *cursor = hotspot_cursor(context);
	struct sample *sample = &context->walk->sample;
	struct frame *frame = user_frame(sample, sample->user_frames);

	if (!frame || sp <= sample->next.sp || top > cursor->chunk_end + 16)
		return OUTCOME_FOR_AGENT;
	add_frame(context, frame, sample->next.pc - 1, cursor->key);
	sample->user_frames++;
	if (end >= cursor->chunk_end)
		return AT_RUNTIME_LEAF;
	return go_to_frozen_caller(context, top, sp) ? STILL_WALKING : OUTCOME_FOR_AGENT;
}

/* Takes back what was found in the heap. The agent then ends the stack at the barrier. */
static __always_inline u32 give_up_continuation(const struct context *context)
{
	struct hotspot_cursor *cursor = hotspot_cursor(context);

	context->walk->sample.next = cursor->barrier;
	context->walk->sample.user_frames = cursor->frames_before_barrier;
	return OUTCOME_FOR_AGENT;
}

/* Called at the barrier, and at the end of each chunk. The barrier stands for enterSpecial. */
static __always_inline u32 step_continuation(const struct context *context)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	struct hotspot_cursor *cursor = hotspot_cursor(context);
	struct sample *sample = &context->walk->sample;
	bool is_at_barrier = !cursor->chunk_end;
	u64 field = cursor->chunk + layout->chunk_parent;

	if (is_at_barrier) {
		cursor->barrier = sample->next;
		cursor->barrier_key = cursor->key;
		cursor->frames_before_barrier = sample->user_frames;
		cursor->entry = find_continuation_entry(context, sample->next.sp);
		u64 continuation = user_u64(context, cursor->entry + JAVA_ENTRY_CONTINUATION);

		if ((u8)user_u32(context, continuation + layout->continuation_mounted) != 1)
			return OUTCOME_FOR_AGENT;
		field = continuation + layout->continuation_tail;
	}
#pragma nounroll
	for (int i = 0; i <= MAX_EMPTY_CHUNKS; i++) {
		if (!(user_u64(context, field) & layout->reference_mask & ~layout->colour_mask)) {
			u64 top = cursor->entry + JAVA_ENTRY_SIZE + 16;

			if (is_at_barrier)
				break;
			cursor->chunk_end = 0;
			cursor->key = cursor->barrier_key;
			sample->next = cursor->barrier;
			if (leave_hotspot_frame(context, top, top, true, true) != STILL_WALKING)
				break;
			return STILL_WALKING;
		}
		cursor->chunk = referent(context, field);
		if (!cursor->chunk)
			break;
		u64 frames = cursor->chunk + layout->chunk_frames;
		u64 sp = frames + 8ULL * user_u32(context, cursor->chunk + layout->chunk_sp);
		u64 bottom = user_u32(context, cursor->chunk + layout->chunk_bottom);

		cursor->chunk_end = frames + 8 * bottom;
		if (sp < cursor->chunk_end) {
			if (!go_to_frozen_caller(context, sp, sp))
				break;
			return STILL_WALKING;
		}
		field = cursor->chunk + layout->chunk_parent;
	}
	return give_up_continuation(context);
}
