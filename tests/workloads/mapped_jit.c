/* A thread runs generated code, then other code at the same address. Usage: mapped_jit publish|silent */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#define ADDRESS 0x10000000

static int publishes;
static pthread_barrier_t start;

FRAME static void leaf(void)
{
	spin(1000000);
}

FRAME static void generate(const char *name)
{
	/* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
	static const unsigned char code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
	char path[64];

	memcpy((void *)ADDRESS, code, sizeof(code));
	if (publishes) {
		snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
		FILE *map = fopen(path, "a");

		fprintf(map, "%x %zx %s\n", ADDRESS, sizeof(code), name);
		fclose(map);
	}
	pthread_setname_np(pthread_self(), name);
}

FRAME static void *work(void *unused)
{
	void (*generated)(void (*)(void)) = (void *)ADDRESS;

	generate("first");
	pthread_barrier_wait(&start);
	pthread_barrier_wait(&start);
	while (thread_seconds() < 0.6)
		generated(leaf);
	generate("second");
	while (thread_seconds() < 1.2)
		generated(leaf);
	return unused;
}

int main(int argc, char **argv)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
	pthread_t thread;

	publishes = !strcmp(argv[1], "publish");
	mmap((void *)ADDRESS, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
	pthread_barrier_init(&start, NULL, 2);
	pthread_create(&thread, NULL, work, NULL);
	pthread_barrier_wait(&start);
	await_go();
	pthread_barrier_wait(&start);
	pthread_join(thread, NULL);
	puts("{}");
	return 0;
}
