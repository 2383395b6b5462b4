/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Steps over a HotSpot frame that was interrupted, and so may be only partly built. */

/* Whether the call before a return address goes into the blob, as `call rel32` or through r10. */
static __always_inline bool calls_blob(const struct context *context, u64 pc, u64 blob)
{
	u32 size = user_u32(context, blob + hotspot_layout(context)->blob_size);
	u64 call = user_u64(context, pc - 8);

	if (call >> 40 == 0xd2ff41)
		return user_u64(context, pc - 11) - blob < size;
	return (u8)(call >> 24) == 0xe8 && pc + (s32)(call >> 32) - blob < size;
}

/*
 * The bytes that an interrupted compiled method has on the stack, or 0 if that is in doubt.
 * Its stack pointer is a multiple of 16 unless only the return address is there, or it has pushed.
 */
static __always_inline u64 compiled_depth(const struct context *context, u64 blob, bool *saved_fp)
{
	const struct hotspot_layout *layout = hotspot_layout(context);
	struct frame_registers *frame = &context->walk->sample.next;
	s16 complete = user_u32(context, blob + layout->blob_frame_complete);
	s32 offset = (u32)frame->pc - blob_part(context, blob, layout->blob_code);
	s64 size = blob_frame_size(context, blob);
	u64 bytes = user_u64(context, frame->pc - 1);
	u8 before = bytes, first = bytes >> 8, second = bytes >> 16;
	u32 opcode = (bytes >> 8) & 0xffffff;

	*saved_fp = !(frame->sp & 15);
	if (!*saved_fp) {
		/* ret, and the poll before it: cmp rsp, [r15 + n]; ja */
		bool is_returning = first == 0xc3 || opcode == 0xa73b49 || opcode == 0x673b49 ||
				    ((opcode & 0xffff) == 0x870f && bytes >> 56 == 0xc3);

		return offset < complete || is_returning ? 8 : 0;
	}
	if (first == 0x5d) /* pop rbp */
		return 16;
	bool subtracts = (opcode & 0xfffdff) == 0xec8148; /* sub rsp, n */
	bool links = opcode == 0xec8b48 || opcode == 0xe58948; /* mov rbp, rsp */

	if (before == 0x55 ? subtracts || links : subtracts && offset < complete) /* push rbp */
		return 16;
	if (offset < complete) {
		*saved_fp = (opcode & 0x3fffff) != 0x2c8948; /* mov [rsp + n], rbp */
		return size;
	}
	/* A pop, a call after a push, or an add to rsp that does not remove the frame. */
	if ((first == 0x41 ? second : first) >> 3 == 0x58 >> 3 ||
	    (first == 0xe8 && before >> 3 == 0x50 >> 3) ||
	    (opcode == 0xc48348 && (u8)(bytes >> 32) != size - 16))
		return 0;
	return size;
}

static __always_inline u32 step_hotspot_leaf(const struct context *context)
{
	struct hotspot_cursor *cursor = hotspot_cursor(context);
	struct frame_registers *frame = &context->walk->sample.next;
	u64 top = frame->sp;
	bool saved_fp = false;

	if (is_nmethod(cursor->blob_name)) {
		top += compiled_depth(context, cursor->blob, &saved_fp);
	} else if (cursor->blob_name == BLOB_VTABLE) {
		top += frame->sp & 8;
	} else if (cursor->blob_name == BLOB_ROUTINES &&
		   calls_blob(context, user_u64(context, frame->fp + 8), cursor->blob)) {
		/* No older frame was called there, so the frame pointer is this stub's own. */
		top = frame->fp + 16;
		saved_fp = true;
	}
	return leave_hotspot_frame(context, top, top, saved_fp, true);
}
