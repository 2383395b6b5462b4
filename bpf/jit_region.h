/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Steps over the code of a JIT that keeps its language's frames on a stack of their own. On the
 * machine's stack, all such code has one small frame, however many calls deep it is.
 * runtimes/scripts/jit_region.py takes the same step on a copy.
 */

#define JIT_SEARCH_WORDS 24

struct jit_region {
	u64 start;
	u64 size;
	u64 callers_start; /* the runtime's own code, from which alone it is entered */
	u64 callers_size;
	u32 return_slot; /* the lowest place of the return address, from the stack or frame pointer */
	u32 is_from_fp;
	u32 words; /* how many places it may be in, since the code pushes registers around its calls */
	s32 sp_offset; /* of the caller's stack pointer, from the return address */
	s32 fp_offset; /* likewise, of its saved frame pointer; 0 if the register is unchanged */
	u32 unused;
};

static __always_inline bool is_in_jit_region(const struct jit_region *region, u64 pc)
{
	return pc - region->start < region->size;
}

static __always_inline u32 step_over_jit_region(const struct context *context,
						const struct jit_region *region)
{
	struct sample *sample = &context->walk->sample;
	struct frame *frame = user_frame(sample, sample->user_frames);
	u64 *words = context->walk->scratch, found = JIT_SEARCH_WORDS;
	u64 slot = (region->is_from_fp ? sample->next.fp : sample->next.sp) + region->return_slot;

	read_bytes(context, words, JIT_SEARCH_WORDS * sizeof(u64), slot);
	/* No branch, for the verifier's sake. Both differences are negative for a return address. */
#pragma unroll
	for (int i = JIT_SEARCH_WORDS - 1; i >= 0; i--) {
		u64 offset = (words[i] & ADDRESS_MASK) - region->callers_start;
		s64 negative_if_inside = (offset - region->callers_size) & ~offset;

		OPAQUE(negative_if_inside);
		found += (i - found) & negative_if_inside >> 63;
	}
	slot += 8 * found;
	if (!frame || found >= region->words || slot < sample->next.sp)
		return OUTCOME_FOR_AGENT;
	add_frame(context, frame, sample->next.pc - (sample->flags & SAMPLE_AT_RETURN_ADDRESS) / 4,
		  runtime_key(0));
	/* YJIT has a frame pointer if it was asked to. */
	if (region->fp_offset || sample->next.fp == slot - 8)
		sample->next.fp = user_u64(context, slot + (region->fp_offset ?: -8));
	sample->next.pc = user_u64(context, slot) & ADDRESS_MASK;
	sample->next.sp = slot + region->sp_offset;
	sample->flags = (sample->flags | SAMPLE_AT_RETURN_ADDRESS) & ~SAMPLE_SP_IN_DOUBT;
	sample->user_frames++;
	return STILL_WALKING;
}
