/* Maps part of its own code again, with generated code just below, as V8 does. Usage: SECONDS */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "workload.h"

enum { PART = 256 << 10 };
extern char __executable_start[], filler[];

asm(".text; .balign 4096; .type filler, %function\n"
    "filler: .fill 1 << 20, 1, 0xcc; .size filler, . - filler");

extern char __start_template[], __stop_template[];

__attribute__((section("template"), used, optimize("no-omit-frame-pointer", "no-optimize-sibling-calls")))
static void call_back(void (*callback)(void))
{
	callback();
}

FRAME static void compute(void)
{
	spin(1000000);
}

int main(int count, char **arguments)
{
	char *code = mmap(NULL, 2 * PART, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	mmap(code + PART, PART, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
	     open(arguments[0], O_RDONLY), filler - __executable_start + 2 * PART);
	mprotect(code, PART, PROT_READ | PROT_WRITE | PROT_EXEC);
	memcpy(code + 4096, __start_template, __stop_template - __start_template);
	puts("ready");
	fflush(stdout);
	getchar();
	while (clock() < atof(arguments[1]) * CLOCKS_PER_SEC)
		((void (*)(void (*)(void)))(code + 4096))(compute);
	puts("{}");
}
