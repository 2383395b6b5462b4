/* A loop that keeps to the clock: 30% in first, then 70% in second. Usage: periodic PERIOD_NS */
#include "workload.h"

static inline __attribute__((always_inline)) void spin_until(double end)
{
	while (clock_seconds(CLOCK_MONOTONIC) < end)
		spin(300);
}

FRAME static void first(double end)
{
	spin_until(end);
}

FRAME static void second(double end)
{
	spin_until(end);
}

int main(int count, char **arguments)
{
	double period = atof(arguments[1]) / 1e9;

	puts("ready");
	fflush(stdout);
	for (;;) {
		double start = (long)(clock_seconds(CLOCK_MONOTONIC) / period) * period;

		first(start + 0.3 * period);
		second(start + period);
	}
}
