/*
 * Somebody's service, which runs until it is ended. Usage: tenant FILE
 * One thread runs generated code that only the perf map names; another reads past the page cache.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "workload.h"

enum { BLOCK_SIZE = 64 << 10 };
extern char __start_template[], __stop_template[];

/* Copied to anonymous memory, which makes generated code of it on any architecture. */
__attribute__((section("template"), used, optimize("no-omit-frame-pointer", "no-optimize-sibling-calls")))
static void call_back(void (*callback)(void))
{
	callback();
}

FRAME static void compute(void)
{
	spin(2000000);
}

FRAME static void *read_directly(void *path)
{
	void *block = aligned_alloc(BLOCK_SIZE, BLOCK_SIZE);
	int file = open(path, O_RDONLY | O_DIRECT);

	prctl(PR_SET_NAME, "reader");
	while (pread(file, block, BLOCK_SIZE, 0) == BLOCK_SIZE)
		usleep(20000);
	err(1, "%s", (char *)path);
}

int main(int count, char **arguments)
{
	size_t size = __stop_template - __start_template;
	char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char path[64];
	pthread_t reader;

	memcpy(code, __start_template, size);
	__builtin___clear_cache(code, code + size);
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	FILE *map = fopen(path, "wx");

	fprintf(map, "%lx %zx generated_by_%d\n", (unsigned long)code, size, getpid());
	fclose(map);
	pthread_create(&reader, NULL, read_directly, arguments[1]);
	for (;;) {
		((void (*)(void (*)(void)))code)(compute);
		usleep(5000);
	}
}
