/*
 * Does what each line of input says, and answers "done":
 *   first SECONDS, second SECONDS   use that much CPU in the function of that name
 *   name NAME                       rename itself
 *   orphan                          leave a busy grandchild, whose parent exits
 */
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "workload.h"

#define BURNER(name)                                     \
	FRAME static void name(double seconds)           \
	{                                                \
		double end = thread_seconds() + seconds; \
		while (thread_seconds() < end)           \
			spin(200000);                    \
	}

BURNER(first)
BURNER(second)

static void leave_orphan(void)
{
	pid_t grandparent = getpid();

	if (fork()) {
		wait(NULL);
		return;
	}
	if (fork())
		_exit(0);
	prctl(PR_SET_NAME, "orphan");
	while (!kill(grandparent, 0)) {
		first(0.01);
		usleep(20000);
	}
	_exit(0);
}

int main(void)
{
	char line[64], word[32];
	double seconds;

	setvbuf(stdout, NULL, _IOLBF, 0);
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		if (sscanf(line, "first %lf", &seconds) == 1)
			first(seconds);
		else if (sscanf(line, "second %lf", &seconds) == 1)
			second(seconds);
		else if (sscanf(line, "name %31s", word) == 1)
			prctl(PR_SET_NAME, word);
		else if (!strcmp(line, "orphan\n"))
			leave_orphan();
		else
			return 1;
		puts("done");
	}
	return 0;
}
