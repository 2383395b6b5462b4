/* Threads with known calls, which run until a line is read. One name looks like markup. */
#include <pthread.h>
#include <sys/prctl.h>

#include "workload.h"

FRAME static void shared_leaf(long laps)
{
	spin(laps);
}

FRAME static void major_caller(void)
{
	shared_leaf(400000);
}

FRAME static void minor_caller(void)
{
	shared_leaf(100000);
}

FRAME static void *busy(void *unused)
{
	prctl(PR_SET_NAME, "busy");
	for (;;) {
		major_caller();
		minor_caller();
	}
	return unused;
}

FRAME static void light_work(void)
{
	double until = thread_seconds() + 0.003;

	while (thread_seconds() < until)
		spin(100000);
}

FRAME static void *light(void *unused)
{
	prctl(PR_SET_NAME, "light");
	for (;;) {
		light_work();
		usleep(30000);
	}
	return unused;
}

FRAME static void *odd(void *unused)
{
	prctl(PR_SET_NAME, "[red]\033[2J:x:");
	pause();
	return unused;
}

int main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, light, NULL);
	pthread_create(&thread, NULL, busy, NULL);
	pthread_create(&thread, NULL, odd, NULL);
	await_go();
	return 0;
}
