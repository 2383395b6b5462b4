/* Never has the same stack twice. Usage: varied DEPTH */
#include "workload.h"

static void (*const functions[4])(int);
static unsigned seed;

#define DEFINE(name)                                      \
	FRAME static void name(int depth)                 \
	{                                                 \
		if (depth)                                \
			functions[rand_r(&seed) % 4](depth - 1); \
		else                                      \
			spin(20000);                      \
	}

DEFINE(north) DEFINE(east) DEFINE(south) DEFINE(west)
static void (*const functions[4])(int) = { north, east, south, west };

int main(int count, char **arguments)
{
	puts("ready");
	fflush(stdout);
	for (;;)
		north(atoi(arguments[1]));
}
