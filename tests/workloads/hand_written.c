/*
 * The habits of assembly in crypto, BLAS and codec libraries, on x86-64. Each shape runs
 * under its own name as the thread's. Usage: hand_written SECONDS
 */
#include <sys/prctl.h>

#include "workload.h"

#define BEGIN(name) ".type " #name ", @function\n" #name ":\n"
#define END(name) ".size " #name ", . - " #name "\n"
#define SPIN "mov $200000, %ecx\n 1: dec %ecx\n jnz 1b\n"

asm(".text\n"
    /* The rules keep the frame's address in a scratch register, which the helper leaves alone. */
    BEGIN(scratch_helper) ".cfi_startproc\n" SPIN "ret\n .cfi_endproc\n" END(scratch_helper)
    BEGIN(scratch) ".cfi_startproc\n mov %rsp, %rax\n .cfi_def_cfa_register %rax\n"
    "sub $200, %rsp\n and $-128, %rsp\n call scratch_helper\n"
    "mov %rax, %rsp\n .cfi_def_cfa_register %rsp\n ret\n .cfi_endproc\n" END(scratch)

    /* The others have no rules. This one's rbp is no frame pointer, since it is not at the top. */
    BEGIN(in_rbp) "push %r12\n push %rbx\n push %rbp\n mov %rsp, %rbp\n and $-64, %rsp\n" SPIN
    "mov %rbp, %rsp\n pop %rbp\n pop %rbx\n pop %r12\n ret\n" END(in_rbp)

    BEGIN(on_stack) "mov %rsp, %rax\n sub $300, %rsp\n and $-32, %rsp\n mov %rax, 256(%rsp)\n"
    "xor %eax, %eax\n" SPIN "mov 256(%rsp), %rsp\n ret\n" END(on_stack)

    BEGIN(by_size) "mov %rsp, %r11\n and $31, %r11\n add $96, %r11\n sub %r11, %rsp\n"
    "mov %r11, (%rsp)\n xor %r11d, %r11d\n" SPIN "mov (%rsp), %r11\n add %r11, %rsp\n ret\n"
    END(by_size)

    BEGIN(far_from_return) "push %rbx\n push %rbp\n mov %rsp, %rbx\n and $-4096, %rsp\n"
    "xor %ebp, %ebp\n" SPIN ".rept 3000\n xorps %xmm0, %xmm0\n .endr\n"
    "mov %rbx, %rsp\n pop %rbp\n pop %rbx\n ret\n" END(far_from_return)

    BEGIN(computed_jump) "push %r14\n push %rbp\n xor %ebp, %ebp\n lea 2f(%rip), %r14\n" SPIN
    "jmp *%r14\n 2: pop %rbp\n pop %r14\n ret\n" END(computed_jump)

    /* It calls with nothing on the stack, as if the callee never returned. */
    BEGIN(unaligned_helper) SPIN "ret\n" END(unaligned_helper)
    BEGIN(unaligned) "call unaligned_helper\n ret\n" END(unaligned));

void scratch(void), in_rbp(void), on_stack(void), by_size(void), far_from_return(void),
	computed_jump(void), unaligned(void);

/* Its own rule goes by rbp, so the callee's must restore that rightly. */
FRAME static void repeat(const char *name, void (*shape)(void), double seconds)
{
	volatile char *room = __builtin_alloca(name[0]);

	prctl(PR_SET_NAME, name);
	for (double end = thread_seconds() + seconds; thread_seconds() < end; room[0] = 0)
		for (int lap = 0; lap < 20; lap++)
			shape();
	prctl(PR_SET_NAME, "between");
}

#define RUN(shape) repeat(#shape, shape, atof(arguments[1]))

int main(int count, char **arguments)
{
	await_go();
	RUN(scratch), RUN(in_rbp), RUN(on_stack), RUN(by_size);
	RUN(far_from_return), RUN(computed_jump), RUN(unaligned);
	puts("{}");
	return 0;
}
