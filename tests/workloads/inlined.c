/* Spends its time two inlined calls deep. Usage: inlined SECONDS */
#include "workload.h"

#define INLINE static inline __attribute__((always_inline))

static volatile unsigned long sink;

INLINE void stir(long laps)
{
	for (long lap = 0; lap < laps; lap++)
		sink = sink * 31 + lap;
}

INLINE void blend(long laps)
{
	stir(laps);
	sink++;
}

/* Through this, `stir` also runs as a function of its own. */
static void (*volatile stir_by_pointer)(long) = stir;

FRAME static void work(long laps)
{
	blend(laps);
	stir_by_pointer(laps / 4);
	sink--;
}

int main(int count, char **arguments)
{
	await_go();
	while (count > 1 && thread_seconds() < atof(arguments[1]))
		work(400000);
	puts("{}");
	return 0;
}
