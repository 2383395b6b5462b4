/*
 * Keeps changing, on little CPU, until its input ends.
 *   churn crowd COUNT   that many threads that wake now and then, and a stream of brief ones
 *   churn everything    a stream of brief threads, of generated functions and of child programs
 * No two threads or functions have the same name, and names differ in letters, not in numbers.
 */
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define CODE_SLOTS 512
#define SLOT_SIZE 64

static const char *new_name(char *name, const char *prefix, unsigned long number)
{
	char *end = stpcpy(name, prefix);

	for (int i = 0; i < 6; i++, number /= 26)
		*end++ = 'a' + number % 26;
	*end = 0;
	return name;
}

FRAME static void *brief(void *number)
{
	char name[16];

	prctl(PR_SET_NAME, new_name(name, "task-", (long)number));
	for (double end = thread_seconds() + 0.002; thread_seconds() < end;)
		spin(10000);
	return NULL;
}

FRAME static void *resident(void *number)
{
	char name[16];

	prctl(PR_SET_NAME, new_name(name, "stay-", (long)number));
	for (;;) {
		usleep(2000000 + (long)number * 1000);
		spin(1000);
	}
	return NULL;
}

static FILE *open_perf_map(char *path)
{
	sprintf(path, "/tmp/perf-%d.map", getpid());
	return fopen(path, "we");
}

/* Writes a counting loop over an older one, names it, and runs it. */
FRAME static void run_new_code(FILE *map, unsigned long number)
{
	/* push rbp; mov rbp, rsp; dec rdi; jnz -5; pop rbp; ret */
	static const char loop[] = "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3";
	static char *slots;
	char name[16];

	if (!slots)
		slots = mmap(NULL, CODE_SLOTS * SLOT_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *code = slots + number % CODE_SLOTS * SLOT_SIZE;

	memcpy(code, loop, sizeof(loop));
	fprintf(map, "%lx %x %s\n", (long)code, SLOT_SIZE, new_name(name, "made_", number));
	fflush(map);
	((void (*)(long))code)(3000000);
}

static void run_child(unsigned long number)
{
	char path[64], name[16];
	FILE *map = open_perf_map(path);

	prctl(PR_SET_NAME, new_name(name, "child-", number));
	for (int i = 0; i < 10; i++)
		run_new_code(map, number * 10 + i);
	usleep(400000);
	unlink(path);
}

static void start_child(const char *program, unsigned long number)
{
	char text[32];

	sprintf(text, "%lu", number);
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	if (!fork())
		_exit(execl(program, program, "child", text, NULL));
}

int main(int argc, char **argv)
{
	struct pollfd input = { .fd = 0, .events = POLLIN };
	pthread_attr_t small;
	pthread_t thread;
	unsigned long lap = 0;
	FILE *map = NULL;
	char path[64];

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	if (!strcmp(argv[1], "child")) {
		run_child(atol(argv[2]));
		return 0;
	}
	if (!strcmp(argv[1], "everything"))
		map = open_perf_map(path);
	for (long i = 0; !map && i < atol(argv[2]); i++)
		if (pthread_create(&thread, &small, resident, (void *)i))
			return 1;
	await_go();
	for (; !poll(&input, 1, map ? 30 : 4); lap++) {
		pthread_create(&thread, &small, brief, (void *)lap);
		pthread_join(thread, NULL);
		if (map)
			run_new_code(map, lap);
		if (map && lap % 10 == 0)
			start_child(argv[0], lap);
	}
	printf("{\"used\": %f, \"laps\": %lu}\n", clock_seconds(CLOCK_PROCESS_CPUTIME_ID), lap);
	fflush(stdout);
	pause();
	return 0;
}
