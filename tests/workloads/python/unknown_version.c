/* Passes for a CPython from the future. */
#include <stdio.h>
#include <time.h>

const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096] = "xdebugpy", PyCode_Type[512] = "code";

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void)
{
	while (clock() < CLOCKS_PER_SEC)
		for (volatile int i = 0; i < 100000; i++)
			;
}

int main(void)
{
	puts("ready");
	fflush(stdout);
	getchar();
	_PyEval_EvalFrameDefault();
	puts("{}");
}
