/*
 * Spends CPU time in so many processes, threads and distinct stacks. All stay until the last ends.
 * Usage: scaled PROCESSES THREADS STACKS SECONDS
 */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "../workload.h"

#define DEPTH 20

static long stacks;
static double seconds_each;
static pthread_barrier_t *all_done;

/* The bits of `path` choose the function at each depth. */
static void (*const turns[2])(long path, int depth);

#define TURN(name)                                             \
	FRAME static void name(long path, int depth)           \
	{                                                      \
		if (depth)                                     \
			turns[path & 1](path >> 1, depth - 1); \
		else                                           \
			spin(50000);                           \
	}

TURN(left)
TURN(right)
static void (*const turns[2])(long, int) = { left, right };

FRAME static void *work(void *unused)
{
	unsigned seed = gettid();

	for (double end = thread_seconds() + seconds_each; thread_seconds() < end;)
		left(rand_r(&seed) % stacks, DEPTH);
	pthread_barrier_wait(all_done);
	return unused;
}

static void run_process(long threads)
{
	pthread_t others[threads];
	pthread_attr_t small;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 65536);
	for (long i = 1; i < threads; i++)
		if (pthread_create(&others[i], &small, work, NULL))
			abort();
	work(NULL);
	for (long i = 1; i < threads; i++)
		pthread_join(others[i], NULL);
}

int main(int count, char **arguments)
{
	long processes = atol(arguments[1]), threads = atol(arguments[2]);
	pthread_barrierattr_t shared;

	stacks = atol(arguments[3]);
	seconds_each = atof(arguments[4]) / processes / threads;
	all_done = mmap(NULL, sizeof(*all_done), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
			-1, 0);
	pthread_barrierattr_init(&shared);
	pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(all_done, &shared, processes * threads);
	await_go();
	for (long i = 1; i < processes; i++) {
		pid_t child = fork();

		if (child < 0)
			abort();
		if (!child) {
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			run_process(threads);
			_exit(0);
		}
	}
	run_process(threads);
	while (wait(NULL) > 0)
		;
	puts("{}");
	return 0;
}
