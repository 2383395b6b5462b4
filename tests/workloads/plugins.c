/*
 * With WORK defined, a library. Without, a program that takes lines of "NAME MS PATH": it loads
 * that library, runs it for that long under the thread name NAME, unloads it and prints its address.
 */
#include <dlfcn.h>
#include <sys/prctl.h>

#include "workload.h"

#ifdef WORK
/* Builds differ in the size of this frame, so one's unwind rules are wrong for another. */
FRAME static void WORK(long milliseconds)
{
	volatile char room[ROOM];

	room[0] = 0;
	for (double end = thread_seconds() + milliseconds / 1e3; thread_seconds() < end;)
		spin(200000 + room[0]);
}

void enter(long milliseconds)
{
	WORK(milliseconds);
}
#else
int main(void)
{
	char name[16], path[4096];
	long milliseconds;

	await_go();
	while (scanf("%15s %ld %4095s", name, &milliseconds, path) == 3) {
		void *library = dlopen(path, RTLD_NOW);

		if (!library)
			return 1;
		void (*enter)(long) = dlsym(library, "enter");

		prctl(PR_SET_NAME, name);
		enter(milliseconds);
		prctl(PR_SET_NAME, "between");
		dlclose(library);
		printf("{\"address\": %lu}\n", (unsigned long)enter);
		fflush(stdout);
	}
	return 0;
}
#endif
