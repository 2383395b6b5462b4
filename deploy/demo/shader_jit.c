#include "shader_jit.h"

#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Both are several times what the demo's formulas need. */
enum { CODE_BYTES = 4096, MAX_FUNCTIONS = 32 };
/* A frame holds the two arguments, then the formula's stack of values. */
enum { X_SLOT, Y_SLOT, FIRST_VALUE_SLOT };

static struct function {
	const char *name;
	int arguments;
	void *address;
} functions[MAX_FUNCTIONS];
static int function_count;
static char perf_map_path[64];
static FILE *perf_map;
static uint8_t *next_byte;

static void emit_bytes(const void *bytes, size_t size)
{
	next_byte = mempcpy(next_byte, bytes, size);
}

#ifdef __aarch64__
#include "emit_aarch64.h"
#else
#include "emit_x86_64.h"
#endif

static const struct function *find_function(const char *name)
{
	for (int i = 0; i < function_count; i++)
		if (!strcmp(functions[i].name, name))
			return &functions[i];
	return NULL;
}

/* Takes the slot of the topmost value, and returns it as it is after this word. */
static int emit_word(const char *word, int top)
{
	static const enum opcode operators[] = {['+'] = ADD, ['-'] = SUB, ['*'] = MUL, ['/'] = DIV};
	const struct function *function = find_function(word);

	if (function) {
		top -= function->arguments - 1;
		for (int i = 0; i < function->arguments; i++)
			emit_double(LOAD, i, top + i);
		emit_call(function->address);
	} else if (strchr("+-*/", word[0]) && !word[1]) {
		emit_double(LOAD, 0, --top);
		emit_double(operators[(int)word[0]], 0, top + 1);
	} else if (!strcmp(word, "x") || !strcmp(word, "y")) {
		emit_double(LOAD, 0, word[0] == 'x' ? X_SLOT : Y_SLOT);
		top++;
	} else {
		emit_constant(atof(word));
		top++;
	}
	emit_double(STORE, 0, top);
	return top;
}

/* A line in a perf map is all that a JIT compiler need write for a profiler to name its code. */
static void announce(const char *name, const uint8_t *start, size_t size)
{
	if (!perf_map) {
		snprintf(perf_map_path, sizeof(perf_map_path), "/tmp/perf-%d.map", getpid());
		unlink(perf_map_path);
		if (!(perf_map = fopen(perf_map_path, "wx")))
			err(1, "%s", perf_map_path);
	}
	fprintf(perf_map, "%lx %zx shader %s\n", (unsigned long)start, size, name);
	fflush(perf_map);
}

void jit_import(const char *name, int arguments, void *function)
{
	functions[function_count++] = (struct function){name, arguments, function};
}

shader jit_compile(const char *name, const char *formula)
{
	uint8_t *code = mmap(NULL, CODE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *words = strdupa(formula);
	int top = FIRST_VALUE_SLOT - 1;

	if (code == MAP_FAILED)
		err(1, "mmap");
	next_byte = code;
	emit_prologue();
	emit_double(STORE, 0, X_SLOT);
	emit_double(STORE, 1, Y_SLOT);
	for (char *word = strtok(words, " "); word; word = strtok(NULL, " "))
		top = emit_word(word, top);
	emit_epilogue();
	__builtin___clear_cache((char *)code, (char *)next_byte);
	if (mprotect(code, CODE_BYTES, PROT_READ | PROT_EXEC))
		err(1, "mprotect");
	announce(name, code, next_byte - code);
	jit_import(name, 2, code);
	return (shader)code;
}

void jit_remove_perf_map(void)
{
	unlink(perf_map_path);
}
