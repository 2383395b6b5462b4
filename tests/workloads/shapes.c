/* Each shape of stack that unwinders get wrong. Usage: shapes NAME SECONDS [DEPTH] */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <ucontext.h>

#include "workload.h"

static volatile long sink;
static int depth;

FRAME static void leaf(void)
{
	spin(200000);
}

FRAME static void inner(void)
{
	leaf();
}

FRAME static void plain(void)
{
	inner();
}

FRAME static void system_calls(void)
{
	static char buffer[1 << 16];
	static int zero;

	if (!zero)
		zero = open("/dev/zero", O_RDONLY);
	for (int i = 0; i < 100; i++)
		sink = read(zero, buffer, sizeof(buffer)) + getppid();
}

/* Nothing but a prologue and an epilogue. */
FRAME static void saves_registers(void)
{
#ifdef __aarch64__
	/* An emulator takes interrupts only at branches. */
	__asm__ volatile("b 1f; 1:" ::: "x19", "x20", "x21", "x22", "x23", "x24", "x30");
#else
	__asm__ volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15");
#endif
}

FRAME static void prologues(void)
{
	for (int i = 0; i < 5000; i++)
		saves_registers();
}

FRAME static void plt(void)
{
	for (int i = 0; i < 5000; i++)
		sink = labs(i);
#ifdef __x86_64__
	/* Interrupts land after a slow instruction: here a call that must fetch its target's address. */
	static long (*stub)(long);

	__asm__("lea labs@PLT(%%rip), %0" : "=r"(stub));
	for (int i = 0; i < 50; i++) {
		__asm__ volatile("clflush %0; mfence" : "+m"(stub));
		sink = stub(i);
	}
#else
	/* An emulator takes an interrupt at the first branch after a slow instruction. */
	for (int i = 0; i < 5000; i++) {
		__asm__ volatile(".rept 8; fmov d31, #3.0; fsqrt d31, d31; .endr" ::: "v31");
		sink = labs(i);
	}
#endif
}

FRAME static void vdso(void)
{
	struct timespec now;

	for (int i = 0; i < 10000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void handler(int number)
{
	leaf();
	sink = number;
}

FRAME static void raised_signal(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
}

/* The handler interrupts a prologue or an epilogue at an arbitrary instruction. */
FRAME static void timer_signal(void)
{
	/* A repeating timer would leave no time outside a handler that is emulated. */
	struct itimerval once = { .it_value = { 0, 500 } };

	signal(SIGALRM, handler);
	sink = 0;
	setitimer(ITIMER_REAL, &once, NULL);
	while (!sink)
		prologues();
}

FRAME static void alternate_stack(void)
{
	static char stack[1 << 16];
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_ONSTACK };

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
}

/* Most of the pages of these two frames are never touched. */
FRAME static void large_frame(void)
{
	volatile char room[100 << 10];

	room[0] = 1;
	leaf();
	sink = room[0];
}

FRAME static void huge_frame(void)
{
	volatile char room[2 << 20];

	room[0] = 1;
	large_frame();
	sink = room[0];
}

/* The frame's address is only to be had through an expression. */
FRAME static void realigned(void)
{
	volatile char aligned[64] __attribute__((aligned(64)));
	volatile char *sized = alloca(sink % 64 + 1);

	aligned[0] = sized[0] = 1;
	inner();
	sink = aligned[0];
}

FRAME static void descend(int remaining)
{
	if (remaining > 1)
		descend(remaining - 1);
	else
		leaf();
	sink = remaining;
}

FRAME static void recursion(void)
{
	descend(depth);
}

/* Generated code with a frame pointer, and neither unwind information nor a name. */
FRAME static void generated(void)
{
#ifdef __aarch64__
	static const unsigned code[] = {
		0xa9bd7bfd, 0x910003fd, /* stp x29, x30, [sp, #-48]!; mov x29, sp */
		0xd63f0000, /* blr x0 */
		0xa8c37bfd, 0xd65f03c0, /* ldp x29, x30, [sp], #48; ret */
	};
#else
	static const unsigned char code[] = {
		0x55, 0x48, 0x89, 0xe5, /* push rbp; mov rbp, rsp */
		0x48, 0x83, 0xec, 0x20, /* sub rsp, 32 */
		0xff, 0xd7, /* call rdi */
		0xc9, 0xc3, /* leave; ret */
	};
#endif
	static void (*call)(void (*)(void));

	if (!call) {
		int all = PROT_READ | PROT_WRITE | PROT_EXEC;

		call = memcpy(mmap(NULL, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), code, sizeof(code));
		__builtin___clear_cache((char *)call, (char *)call + sizeof(code));
	}
	for (int i = 0; i < 20000; i++)
		call(saves_registers);
}

/* It has no rules, uses the frame pointer for data, and leaves a return address on the stack. */
void bare_assembly(void (*callee)(void));
__asm__(".text; .type bare_assembly, %function; bare_assembly:\n"
#ifdef __aarch64__
	"sub sp, sp, #32; stp x30, x30, [sp]; str x29, [sp, #16]; mov x29, #1; blr x0\n"
	"ldp x30, x29, [sp, #8]; add sp, sp, #32; ret\n"
#else
	"push %rbp; push 8(%rsp); push %rbx; mov $1, %ebp; call *%rdi\n"
	"pop %rbx; add $8, %rsp; pop %rbp; ret\n"
#endif
	".size bare_assembly, . - bare_assembly");

FRAME static void assembly(void)
{
	for (int i = 0; i < 20000; i++)
		bare_assembly(saves_registers);
}

#ifdef __GLIBC__
static ucontext_t scheduler_context, fibre_context;

FRAME static void fibre(void)
{
	for (;;) {
		leaf();
		swapcontext(&fibre_context, &scheduler_context);
	}
}

FRAME static void fibres(void)
{
	static char stack[1 << 16];

	if (!fibre_context.uc_stack.ss_sp) {
		getcontext(&fibre_context);
		fibre_context.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
		makecontext(&fibre_context, fibre, 0);
	}
	swapcontext(&scheduler_context, &fibre_context);
}
#endif

#define SHAPE(name) { #name, name }
static const struct {
	const char *name;
	void (*function)(void);
} shapes[] = {
	SHAPE(plain), SHAPE(system_calls), SHAPE(prologues), SHAPE(plt), SHAPE(vdso),
	SHAPE(raised_signal), SHAPE(timer_signal), SHAPE(alternate_stack), SHAPE(large_frame),
	SHAPE(huge_frame), SHAPE(realigned), SHAPE(recursion), SHAPE(generated), SHAPE(assembly),
#ifdef __GLIBC__
	SHAPE(fibres),
#endif
};

FRAME static void *repeat(void *arguments)
{
	char **argv = arguments;
	void (*function)(void) = NULL;
	sigset_t none;

	for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
		if (!strcmp(shapes[i].name, argv[1]))
			function = shapes[i].function;
	double end = atof(argv[2]);

	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	await_go();
	pthread_setname_np(pthread_self(), getenv("THREAD_NAME") ?: "shape");
	while (thread_seconds() < end)
		for (int i = 0; i < 10; i++)
			function();
	pthread_setname_np(pthread_self(), "done");
	return NULL;
}

int main(int argc, char **argv)
{
	depth = argc > 3 ? atoi(argv[3]) : 0;
	/* Where a stack gets huge pages, as on Linux 6.1, no page of a frame stays untouched. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	if (getenv("IN_THREAD")) {
		pthread_t thread;
		sigset_t all;

		sigfillset(&all);
		pthread_sigmask(SIG_SETMASK, &all, NULL);
		pthread_create(&thread, NULL, repeat, argv);
		pthread_join(thread, NULL);
	} else {
		repeat(argv);
	}
	puts("{}");
	return 0;
}
