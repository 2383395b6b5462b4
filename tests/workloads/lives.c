/*
 * Processes that come, go and change. Each build has its own WORK, the function that spins.
 *   lives work MS                     spin for that long
 *   lives wait MS                     the same, once told to go
 *   lives HOW COUNT PROGRAM           COUNT children, one at a time, that each live 30 ms
 *                                     HOW is fork, exec, thread_exec, vfork or spawn
 *   lives orphan MS early|late        the leader exits, before or after it is told to go
 */
#include <pthread.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define CHILD_MS 30

static char *command[] = { "program", "work", "15", NULL };

FRAME static void WORK(long milliseconds)
{
	for (double end = thread_seconds() + milliseconds / 1e3; thread_seconds() < end;)
		spin(200000);
}

FRAME static void *work_and_exec(void *program)
{
	WORK(CHILD_MS / 2);
	execv(program, command);
	_exit(1);
}

FRAME static pid_t start_child(const char *how, char *program)
{
	pthread_t thread;
	pid_t child;

	if (!strcmp(how, "spawn"))
		return posix_spawn(&child, program, NULL, NULL, command, environ) ? -1 : child;
	child = strcmp(how, "vfork") ? fork() : vfork();
	if (child)
		return child;
	if (!strcmp(how, "fork")) {
		WORK(CHILD_MS);
		_exit(0);
	}
	if (!strcmp(how, "thread_exec")) {
		pthread_create(&thread, NULL, work_and_exec, program);
		pause();
	}
	work_and_exec(program);
	return -1;
}

FRAME static void *survive(void *arguments)
{
	char **argv = arguments;

	prctl(PR_SET_NAME, "survivor");
	if (!strcmp(argv[3], "early"))
		await_go();
	WORK(atol(argv[2]));
	printf("{\"used\": %f}\n", thread_seconds());
	exit(0);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int status;

	if (!strcmp(argv[1], "orphan")) {
		if (!strcmp(argv[3], "late"))
			await_go();
		pthread_create(&thread, NULL, survive, argv);
		pthread_exit(NULL);
	}
	if (strcmp(argv[1], "work"))
		await_go();
	if (argc == 3)
		WORK(atol(argv[2]));
	for (long i = 0; argc == 4 && i < atol(argv[2]); i++)
		if (waitpid(start_child(argv[1], argv[3]), &status, 0) < 0 || status)
			return 1;
	if (strcmp(argv[1], "work")) {
		printf("{\"used\": %f}\n", thread_seconds());
		fflush(stdout);
		pause();
	}
	return 0;
}
