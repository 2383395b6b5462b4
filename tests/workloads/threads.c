/* Threads whose CPU times are known. Usage: threads SCENARIO SECONDS */
#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>

#include "workload.h"

static double seconds;
static pthread_barrier_t start;

static void burn_until(double cpu_seconds)
{
	while (thread_seconds() < cpu_seconds)
		spin(100000);
}

struct steady {
	const char *name;
	double share, used;
	pthread_t thread;
	int tid;
};

FRAME static void *steady(void *argument)
{
	struct steady *self = argument;

	prctl(PR_SET_NAME, self->name);
	self->tid = gettid();
	pthread_barrier_wait(&start);
	pthread_barrier_wait(&start);
	burn_until(seconds * self->share);
	self->used = thread_seconds();
	return NULL;
}

FRAME static void *idle(void *unused)
{
	prctl(PR_SET_NAME, "idle");
	pause();
	return unused;
}

static void run_steady(struct steady *threads, int count)
{
	pthread_t sleeper;

	pthread_create(&sleeper, NULL, idle, NULL);
	pthread_barrier_init(&start, NULL, count + 1);
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i].thread, NULL, steady, &threads[i]);
	pthread_barrier_wait(&start);
	printf("first thread %d\n", threads[0].tid);
	await_go();
	pthread_barrier_wait(&start);
	printf("{\"used\": [");
	for (int i = 0; i < count; i++) {
		pthread_join(threads[i].thread, NULL);
		printf("%s%f", i ? ", " : "", threads[i].used);
	}
	puts("]}");
}

/* Reading its own CPU clock would refresh the kernel's figure, and hide a stale reading. */
FRAME static void *brief(void *unused)
{
	double end = clock_seconds(CLOCK_MONOTONIC) + 0.002;

	prctl(PR_SET_NAME, "brief");
	while (clock_seconds(CLOCK_MONOTONIC) < end)
		spin(1000);
	return unused;
}

static double used_by_other_threads(void)
{
	return clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - thread_seconds();
}

static void run_brief(void)
{
	await_go();
	while (used_by_other_threads() < seconds) {
		pthread_t thread;

		pthread_create(&thread, NULL, brief, NULL);
		pthread_join(thread, NULL);
	}
	printf("{\"used\": [%f]}\n", used_by_other_threads());
}

FRAME static void while_chosen(void)
{
	spin(1000000 + rand() % 1000000);
}

FRAME static void while_not_chosen(void)
{
	spin(1000000 + rand() % 1000000);
}

static void run_renaming(void)
{
	double chosen = 0;

	await_go();
	while (thread_seconds() < seconds) {
		double before = thread_seconds();

		prctl(PR_SET_NAME, "chosen");
		while_chosen();
		chosen += thread_seconds() - before;
		prctl(PR_SET_NAME, "other");
		while_not_chosen();
	}
	printf("{\"used\": [%f]}\n", chosen);
}

int main(int argc, char **argv)
{
	struct steady plain[] = { { "worker-1", 1 }, { "worker-2", 0.5 }, { "bystander", 1 } };
	struct steady odd[] = { { "a\"b';c", 1 }, { "</script><b>", 1 }, { "l1\nl2\xff\\", 1 } };

	seconds = atof(argv[2]);
	if (!strcmp(argv[1], "steady"))
		run_steady(plain, 3);
	else if (!strcmp(argv[1], "odd_names"))
		run_steady(odd, 3);
	else if (!strcmp(argv[1], "brief"))
		run_brief();
	else
		run_renaming();
	return 0;
}
