/* For x86-64: a second signal interrupts the first's trampoline, at its very first instruction. */
#include <signal.h>

#include "workload.h"

#define TRAP_FLAG 0x100

/* The trap comes after the instruction that follows popf. */
void returns_stepping(int number);
__asm__(".text; .type returns_stepping, %function; returns_stepping:\n"
	"pushf; orq $0x100, (%rsp); popf; ret\n"
	".size returns_stepping, . - returns_stepping");

FRAME static void trapped(int number, siginfo_t *information, void *context)
{
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	while (thread_seconds() < 0.5)
		spin(200000);
}

int main(void)
{
	struct sigaction on_trap = { .sa_sigaction = trapped, .sa_flags = SA_SIGINFO };

	sigaction(SIGTRAP, &on_trap, NULL);
	signal(SIGUSR1, returns_stepping);
	await_go();
	raise(SIGUSR1);
	puts("{}");
	return 0;
}
