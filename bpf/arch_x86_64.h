/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Register and frame conventions of x86-64. */

/* Positions in struct pt_regs, which is also the user-space ABI of ptrace. */
#define REGISTER_COUNT 21
#define REGISTER_FP 4
#define REGISTER_PC 16
#define REGISTER_CS 17
#define REGISTER_SP 19

#define HAS_LINK_REGISTER 0
#define RED_ZONE 128
#define ADDRESS_MASK (~0ULL)
#define OFFSET_THREAD_POINTER (OFFSET_task_struct__thread + OFFSET_thread_struct__fsbase)

/* Positions in the ucontext_t at the stack pointer of the signal trampoline. */
#define SIGNAL_FRAME_FP 120
#define SIGNAL_FRAME_SP 160
#define SIGNAL_FRAME_PC 168

static __always_inline bool is_32_bit(const u64 *registers)
{
	return (u16)registers[REGISTER_CS] == 0x23;
}

/* The saved frame pointer is always at the top of a frame, so a step by it is exact. */
static __always_inline bool settle_sp(const struct rule *rule, struct frame_registers *frame)
{
	return true;
}

/* A lazy-binding stub is 16 bytes, and has pushed one word from byte `pushed_from` on. */
static __always_inline u64 plt_cfa(u64 pc, u64 sp, u64 pushed_from)
{
	return sp + ((pc & 15) >= pushed_from ? 16 : 8);
}
