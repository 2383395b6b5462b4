/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Steps over a HotSpot frame that was interrupted, and so may be only partly built. */

/*
 * Instructions, as their first bytes read in one little-endian number. C2 emits its prologue in
 * MacroAssembler::verified_entry (cpu/x86/macroAssembler_x86.cpp), and its epilogue and far calls
 * in cpu/x86/x86_64.ad. C1's are in cpu/x86/c1_MacroAssembler_x86.cpp.
 */
#define X86_CALL 0xe8
#define X86_CALL_R10 0xd2ff41
#define X86_RET 0xc3
#define X86_JA 0x870f
#define X86_PUSH_RAX 0x50 /* the low three bits are the register */
#define X86_PUSH_RBP 0x55
#define X86_POP_RAX 0x58 /* likewise */
#define X86_POP_RBP 0x5d
#define X86_REX_B 0x41 /* comes before a push or pop of r8 to r15 */
#define X86_CMP_RSP_NEAR_R15 0x673b49 /* cmp rsp, [r15 + n] */
#define X86_CMP_RSP_FAR_R15 0xa73b49
#define X86_LOAD_POLL_PAGE 0x978b4d /* in JDK 11: mov r10, [r15 + n] */
#define X86_POLL_R10 0x028541 /* test [r10], eax */
#define X86_POLL_RIP 0x0585 /* in JDK 8: test [rip + n], eax */
#define X86_SUB_RSP 0xec8148
#define X86_SHORT_OPERAND 0x000200 /* the bit that tells sub rsp, imm8 from that */
#define X86_ADD_RSP 0xc48348
#define X86_MOV_RBP_RSP 0xec8b48
#define X86_MOV_RBP_RSP_REVERSED 0xe58948
#define X86_STORE_RBP 0x2c8948 /* mov [rsp + n], rbp */
#define X86_OFFSET_SIZE 0xc00000 /* the bits that give the size of its n */

/* Whether the call before a return address goes into the blob, as `call rel32` or through r10. */
static __always_inline bool calls_blob(const struct context *context, u64 pc, u64 blob)
{
	u32 size = user_u32(context, blob + hotspot_layout(context)->blob_size);
	u64 call = user_u64(context, pc - 8);

	if (call >> 40 == X86_CALL_R10)
		return user_u64(context, pc - 11) - blob < size;
	return (u8)(call >> 24) == X86_CALL && pc + (s32)(call >> 32) - blob < size;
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
		/* ret, and the poll before it. From JDK 16 that is cmp rsp, [r15 + n]; ja */
		u16 pair = opcode;
		bool is_returning = first == X86_RET || opcode == X86_CMP_RSP_FAR_R15 ||
				    opcode == X86_CMP_RSP_NEAR_R15 || opcode == X86_LOAD_POLL_PAGE ||
				    opcode == X86_POLL_R10 ||
				    ((pair == X86_JA || pair == X86_POLL_RIP) && bytes >> 56 == X86_RET);

		return offset < complete || is_returning ? 8 : 0;
	}
	if (first == X86_POP_RBP)
		return 16;
	bool subtracts = (opcode & ~X86_SHORT_OPERAND) == X86_SUB_RSP;
	bool links = opcode == X86_MOV_RBP_RSP || opcode == X86_MOV_RBP_RSP_REVERSED;

	if (before == X86_PUSH_RBP ? subtracts || links : subtracts && offset < complete)
		return 16;
	if (offset < complete) {
		*saved_fp = (opcode & ~X86_OFFSET_SIZE) != X86_STORE_RBP;
		return size;
	}
	/* A pop, a call after a push, or an add to rsp that does not remove the frame. */
	if ((first == X86_REX_B ? second : first) >> 3 == X86_POP_RAX >> 3 ||
	    (first == X86_CALL && before >> 3 == X86_PUSH_RAX >> 3) ||
	    (opcode == X86_ADD_RSP && (u8)(bytes >> 32) != size - 16))
		return 0;
	return size;
}

static __always_inline u32 step_hotspot_leaf(const struct context *context)
{
	struct hotspot_cursor *cursor = hotspot_cursor(context);
	struct frame_registers *frame = &context->walk->sample.next;
	u64 top = frame->sp;
	bool saved_fp = false;

	if (context->walk->sample.flags & SAMPLE_AT_RETURN_ADDRESS)
		return step_continuation(context);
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
