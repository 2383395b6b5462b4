/* What the C workloads share. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Keeps a function whole, under its own name. */
#define FRAME __attribute__((noipa))

static inline double clock_seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

#define thread_seconds() clock_seconds(CLOCK_THREAD_CPUTIME_ID)

/* The test attaches tidprof between "ready" and its answer. */
static inline void await_go(void)
{
	char byte = 0;

	puts("ready");
	fflush(stdout);
	while (byte != '\n')
		if (read(0, &byte, 1) != 1)
			exit(1);
}

static inline __attribute__((always_inline)) void spin(long laps)
{
	for (long lap = 0; lap < laps; lap++)
		__asm__ volatile("");
}
