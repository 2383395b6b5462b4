/* Moves all of a library's code to anonymous memory, as programs do to get huge pages. */
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

#ifdef LIBRARY
FRAME static void moved_leaf(void)
{
	spin(1000000);
}

void moved(void)
{
	moved_leaf();
}
#else
void moved(void);

int main(void)
{
	size_t size = 2 << 20;
	char *start = (char *)((long)moved & -size), *copy = malloc(size);

	memcpy(copy, start, 4096);
	mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	memcpy(start, copy, 4096);
	mprotect(start, size, PROT_READ | PROT_EXEC);
	await_go();
	while (thread_seconds() < 0.6)
		moved();
	puts("{}");
	return 0;
}
#endif
