/*
 * Two threads that compete for one CPU, and time their own functions. Usage: split SECONDS
 * It stays until its input closes, so that its series do.
 */
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "workload.h"

#define TIMED(name, laps)                                 \
	static double name##_seconds;                     \
	FRAME static void name(void)                      \
	{                                                 \
		double start = thread_seconds();          \
		spin(laps);                               \
		name##_seconds += thread_seconds() - start; \
	}

TIMED(tokenize, 2000000)
TIMED(build_tree, 1000000)
TIMED(update_index, 1000000)

static double end;

static void *run_parser(void *unused)
{
	prctl(PR_SET_NAME, "parser");
	while (clock_seconds(CLOCK_MONOTONIC) < end) {
		tokenize();
		build_tree();
	}
	return unused;
}

static void *run_indexer(void *unused)
{
	prctl(PR_SET_NAME, "indexer");
	setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, 0) + 5);
	while (clock_seconds(CLOCK_MONOTONIC) < end)
		update_index();
	return unused;
}

int main(int count, char **arguments)
{
	pthread_t parser, indexer;
	cpu_set_t one_cpu;

	CPU_ZERO(&one_cpu);
	CPU_SET(sched_getcpu(), &one_cpu);
	sched_setaffinity(0, sizeof(one_cpu), &one_cpu);
	await_go();
	end = clock_seconds(CLOCK_MONOTONIC) + atof(arguments[1]);
	pthread_create(&parser, NULL, run_parser, NULL);
	pthread_create(&indexer, NULL, run_indexer, NULL);
	pthread_join(parser, NULL);
	pthread_join(indexer, NULL);
	printf("{\"tokenize\": %f, \"build_tree\": %f, \"update_index\": %f}\n", tokenize_seconds,
	       build_tree_seconds, update_index_seconds);
	fflush(stdout);
	getchar();
	return 0;
}
