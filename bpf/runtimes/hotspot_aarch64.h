/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Steps over a HotSpot frame that was interrupted, and so may be only partly built. */

#define HOTSPOT_LOOKAHEAD 8 /* instructions: more than an epilogue or a call's stub has */

/* What ends an epilogue (cpu/aarch64/aarch64.ad, macroAssembler_aarch64.cpp), and which bits tell. */
#define A64_BR_OR_RET 0xd61f0000
#define A64_BR_OR_RET_MASK 0xffbffc1f
#define A64_POP_PAIR 0xa8c003e0 /* ldp from [sp], with sp moved on afterwards */
#define A64_POP_PAIR_MASK 0xfbc003e0

/* Only the body of a compiled method is taken here, where the frame is whole. */
static __always_inline u32 step_hotspot_leaf(const struct context *context)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	struct hotspot_cursor *cursor = hotspot_cursor(context);
	struct frame_registers *frame = &context->walk->sample.next;
	s16 complete = user_u32(context, cursor->blob + layout->blob_frame_complete);
	s32 offset = (u32)frame->pc - blob_part(context, cursor->blob, layout->blob_code);
	u64 top = frame->sp + blob_frame_size(context, cursor->blob);
	u32 code[HOTSPOT_LOOKAHEAD];

	if (!is_nmethod(cursor->blob_name) || complete < 0 || offset < complete ||
	    !read_bytes(context, code, sizeof(code), frame->pc))
		return OUTCOME_FOR_AGENT;
#pragma unroll
	for (int i = 0; i < HOTSPOT_LOOKAHEAD; i++) {
		if ((code[i] & A64_BR_OR_RET_MASK) == A64_BR_OR_RET ||
		    (code[i] & A64_POP_PAIR_MASK) == A64_POP_PAIR)
			return OUTCOME_FOR_AGENT;
	}
	return leave_hotspot_frame(context, top, top, true, true);
}
