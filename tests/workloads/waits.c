/* Threads that wait in known ways. Usage: waits SCENARIO SECONDS */
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define wall_seconds() clock_seconds(CLOCK_MONOTONIC)

static double seconds, end;
static int there[2], back[2];

static void pin_to_this_cpu(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static pthread_t start(void *(*function)(void *), const char *name)
{
	pthread_t thread;

	pthread_create(&thread, NULL, function, NULL);
	pthread_setname_np(thread, name);
	return thread;
}

FRAME static void *hung(void *unused)
{
	for (;;)
		pause();
	return unused;
}

FRAME static void *napper(void *unused)
{
	for (;;) {
		usleep(3000);
		spin(1000000);
	}
	return unused;
}

/* The parent of a vfork waits uninterruptibly, as for a disk, but for a known time. */
FRAME static void *stuck(void *unused)
{
	for (;;) {
		pid_t child = vfork();

		if (!child) {
			usleep(200000);
			_exit(0);
		}
		waitpid(child, NULL, 0);
	}
	return unused;
}

FRAME static void *spinner(void *unused)
{
	for (;;)
		spin(1000000);
	return unused;
}

/* Runs until it is killed. */
static void run_kinds(void)
{
	pin_to_this_cpu();
	start(hung, "hung");
	start(napper, "napper");
	start(stuck, "stuck");
	start(spinner, "spinner-1");
	start(spinner, "spinner-2");
	await_go();
}

FRAME static void *echo(void *unused)
{
	unsigned char delay; /* in steps of 4 ms */

	while (read(there[0], &delay, 1) == 1) {
		if (delay)
			usleep(delay * 4000);
		if (write(back[1], &delay, 1) != 1)
			break;
	}
	return unused;
}

FRAME static void ask(unsigned char delay)
{
	if (write(there[1], &delay, 1) != 1 || read(back[0], &delay, 1) != 1)
		exit(1);
}

/* These two wait at the very same pc and sp, so only their stacks tell them apart. */
FRAME static void quick_question(void)
{
	ask(0);
}

FRAME static void slow_question(void)
{
	ask(250);
}

FRAME static void rare_nap(void)
{
	usleep(20000);
}

static void run_storm(int has_long_waits)
{
	double slow = 0, napped = 0, began, next_nap = 0;
	long exchanges = 0;

	pin_to_this_cpu();
	if (pipe(there) || pipe(back))
		exit(1);
	start(echo, "echo");
	prctl(PR_SET_NAME, "asker");
	await_go();
	began = wall_seconds();
	end = began + seconds;
	double cpu = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);

	for (double now = began; now < end; now = wall_seconds()) {
		if (has_long_waits && !slow && now > began + seconds / 3) {
			slow_question();
			slow = wall_seconds() - now;
		} else if (has_long_waits && now > next_nap) {
			rare_nap();
			napped += wall_seconds() - now;
			next_nap = now + 0.2;
		}
		for (int i = 0; i < 100; i++, exchanges++) {
			quick_question();
			spin(has_long_waits ? 0 : 30000);
		}
	}
	printf("{\"slow\": %f, \"napped\": %f, \"exchanges\": %ld, \"cpu\": %f, \"wall\": %f}\n", slow,
	       napped, exchanges, clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu, wall_seconds() - began);
}

FRAME static void *visitor(void *unused)
{
	static double died;

	usleep(4000);
	spin(2000000);
	died = wall_seconds();
	return &died;
}

static void run_visitors(void)
{
	double lived = 0;

	await_go();
	for (end = wall_seconds() + seconds; wall_seconds() < end;) {
		pthread_t thread;
		double born = wall_seconds(), *died;

		pthread_create(&thread, NULL, visitor, NULL);
		pthread_join(thread, (void **)&died);
		lived += *died - born;
	}
	printf("{\"lived\": %f}\n", lived);
}

int main(int argc, char **argv)
{
	seconds = atof(argv[2]);
	if (!strcmp(argv[1], "kinds"))
		run_kinds();
	else if (!strcmp(argv[1], "visitors"))
		run_visitors();
	else
		run_storm(!strcmp(argv[1], "storm"));
	return 0;
}
