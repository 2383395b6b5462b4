/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Register and frame conventions of arm64. */

/* Positions in struct pt_regs, which is also the user-space ABI of ptrace. */
#define REGISTER_COUNT 34
#define REGISTER_FP 29
#define REGISTER_LINK 30
#define REGISTER_SP 31
#define REGISTER_PC 32
#define REGISTER_STATE 33

#define HAS_LINK_REGISTER 1
#define RED_ZONE 0
/* Return addresses are signed in the other bits, whose number the kernel's configuration decides. */
#define ADDRESS_MASK LOADED_ADDRESS_MASK
/* It comes first in `uw`, and is brought up to date at each context switch. */
#define OFFSET_THREAD_POINTER (OFFSET_task_struct__thread + OFFSET_thread_struct__uw)

/* Positions in the rt_sigframe at the stack pointer of the signal trampoline. */
#define SIGNAL_FRAME_FP 544
#define SIGNAL_FRAME_LINK 552
#define SIGNAL_FRAME_SP 560
#define SIGNAL_FRAME_PC 568

#define MAX_SAVED_ABOVE_RECORD 512 /* all the registers that a callee preserves take 160 bytes */

static __always_inline bool is_32_bit(const u64 *registers)
{
	return registers[REGISTER_STATE] & 0x10;
}

/*
 * A frame's record of fp and lr may lie anywhere in it, so a step by the frame pointer gives only a
 * lower bound for the caller's sp. The caller's rule says how far its own record is from that.
 */
static __always_inline bool settle_sp(const struct rule *rule, struct frame_registers *frame)
{
	u64 sp = frame->fp - rule->fp_offset - rule->cfa_offset;

	if (rule->kind != RULE_SP_BASED)
		return rule->kind != RULE_SIGNAL;
	if (rule->return_offset != rule->fp_offset + 8 || sp - frame->sp > MAX_SAVED_ABOVE_RECORD)
		return false;
	frame->sp = sp;
	return true;
}

/* As `is_call` in arch/aarch64/instructions.py: bl, or blr with or without authentication. */
static __always_inline bool is_call_instruction(u32 word)
{
	return word >> 26 == 0x25 || (word & 0xfefff000) == 0xd63f0000;
}

/* No stub's rule depends on the pc. */
static __always_inline u64 plt_cfa(u64 pc, u64 sp, u64 pushed_from)
{
	return sp;
}
