/* A small just-in-time compiler from formulas to machine code. */

typedef double (*shader)(double x, double y);

/* Lets later formulas call a native function of one or two doubles. */
void jit_import(const char *name, int arguments, void *function);

/* The formula is in postfix notation: numbers, x, y, + - * /, and the names known so far. */
shader jit_compile(const char *name, const char *formula);

void jit_remove_perf_map(void);
