/*
 * Reads the clock in a loop, 30 frames below main, and reports the gaps between readings.
 * Usage: gaps SECONDS [again]. With "again" it does so, with no warm-up, each time it is told to go.
 */
#include <string.h>

#include "../workload.h"

/* A reading takes tens of nanoseconds, and no interrupt is as brief as this. */
#define SHORTEST_GAP_NS 700
/* A longer gap is the turn of another task, or of another guest. */
#define LONGEST_GAP_NS 300000
#define BUCKET_NS 10

/* In which a profiler can learn the code. */
static double warm_up_seconds = 0.25;
static long counts[LONGEST_GAP_NS / BUCKET_NS], gaps, lost_ns, watched_ns;

static inline __attribute__((always_inline)) long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

FRAME static void level_30(double seconds)
{
	long last = now_ns(), start = last + warm_up_seconds * 1e9;

	for (long now; watched_ns < seconds * 1e9; last = now) {
		long gap = (now = now_ns()) - last;

		if (now < start || gap >= LONGEST_GAP_NS)
			continue;
		watched_ns += gap;
		if (gap >= SHORTEST_GAP_NS) {
			counts[gap / BUCKET_NS]++;
			gaps++;
			lost_ns += gap;
		}
	}
}

/* Each has a frame of about 100 bytes, as real functions do. */
#define LEVEL(number, next)                               \
	FRAME static void level_##number(double seconds)  \
	{                                                 \
		volatile double locals[12] = { seconds }; \
		level_##next(locals[0]);                  \
	}
#define LEVELS(a, b, c, d, e, f) LEVEL(b, a) LEVEL(c, b) LEVEL(d, c) LEVEL(e, d) LEVEL(f, e)

LEVELS(30, 29, 28, 27, 26, 25)
LEVELS(25, 24, 23, 22, 21, 20)
LEVELS(20, 19, 18, 17, 16, 15)
LEVELS(15, 14, 13, 12, 11, 10)
LEVELS(10, 9, 8, 7, 6, 5)
LEVEL(4, 5)
LEVEL(3, 4)
LEVEL(2, 3)
LEVEL(1, 2)

int main(int count, char **arguments)
{
	warm_up_seconds *= count == 2;
	do {
		long median = 0;

		memset(counts, 0, sizeof(counts));
		gaps = lost_ns = watched_ns = 0;
		await_go();
		level_1(atof(arguments[1]));
		for (long seen = counts[0]; 2 * seen < gaps;)
			seen += counts[++median];
		printf("{\"lost_share\": %f, \"median_gap_ns\": %ld}\n",
		       (double)lost_ns / watched_ns, median * BUCKET_NS);
	} while (count > 2);
	return 0;
}
