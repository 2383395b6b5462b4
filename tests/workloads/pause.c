/* Does nothing until it is told to end, as the first process of a pod's sandbox must. */
#include <signal.h>
#include <unistd.h>

int main(void)
{
	signal(SIGTERM, _exit);
	for (;;)
		pause();
}
