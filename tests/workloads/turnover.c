/*
 * turnover SECONDS: threads that come and go, and one that stays. Each works under two names in
 * turn, "new-out" and "new-in" or "old-out" and "old-in". It prints the CPU time of the second ones.
 */
#include <pthread.h>
#include <sys/prctl.h>

#include "workload.h"

#define SLICE_SECONDS 0.001

static double used_by_new, used_by_old;

/* Reading its clock brings the kernel's account of the thread up to date for the next rename. */
static double work_as(const char *name)
{
	double began = thread_seconds(), now;

	prctl(PR_SET_NAME, name);
	while ((now = thread_seconds()) < began + SLICE_SECONDS)
		spin(10000);
	return now - began;
}

static void *come_and_go(void *unused)
{
	work_as("new-out");
	used_by_new += work_as("new-in");
	return NULL;
}

static void *stay(void *seconds)
{
	for (double end = thread_seconds() + atof(seconds) / 2; thread_seconds() < end;) {
		pthread_t thread;

		used_by_old += work_as("old-in");
		work_as("old-out");
		pthread_create(&thread, NULL, come_and_go, NULL);
		pthread_join(thread, NULL);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	await_go();
	pthread_create(&thread, NULL, stay, argv[1]);
	pthread_join(thread, NULL);
	printf("{\"new\": %f, \"old\": %f}\n", used_by_new, used_by_old);
	return 0;
}
