/*
 * A JIT with no frame pointers that sets every trap for an unwinder.
 * Usage: small_jit write|stdio|gdb data|alone SECONDS SECONDS_BETWEEN_CHANGES
 *
 * Round N runs driver_N > outer_N > relay_N > inner_N > leaf_N, so a stack shows by itself
 * whether its names are right. Each round puts new code, with new frame sizes, at the old addresses.
 */
#include "small_jit_publish.h"

#define VARIANTS 4

typedef void (*callback)(void);
typedef void (*generated)(callback);

static int uses_rbp_for_data;
static void *stale_return_address;
static generated outer, inner;

FRAME static void note_return_address(void)
{
	stale_return_address = __builtin_return_address(0);
}

FRAME static void decoy(void)
{
	note_return_address();
}

/* Records that the frame is `depth` bytes deep from the next instruction on. */
static void set_depth(struct code *code, int depth)
{
	PUT(&code->rules, 0x02, code->bytes.size - code->described); /* advance_loc1 */
	PUT(&code->rules, 0x0e, 0x80 | (depth & 0x7f), depth >> 7); /* def_cfa_offset */
	code->described = code->bytes.size;
	code->depth = depth;
}

#define EMIT(...) PUT(&code->bytes, __VA_ARGS__)
#define EMIT_MOVING(change, ...) (EMIT(__VA_ARGS__), set_depth(code, code->depth + (change)))

static void compile(struct code *code, const char *role, int variant, unsigned char *address)
{
	int saved = uses_rbp_for_data ? 2 : 1, room = 32 + 16 * variant + 8 * (saved - 1);

	*code = (struct code){ .address = address, .depth = 8 };
	snprintf(code->name, sizeof(code->name), "%s_%d", role, variant);
	EMIT_MOVING(8, 0x53); /* push rbx */
	PUT(&code->rules, 0x80 | 3, 2);
	if (uses_rbp_for_data) {
		EMIT_MOVING(8, 0x55); /* push rbp */
		PUT(&code->rules, 0x80 | 6, 3);
	}
	EMIT_MOVING(room, 0x48, 0x83, 0xec, room); /* sub rsp, room */
	EMIT(0x48, 0x89, 0xfb, 0x48, 0xb8); /* mov rbx, rdi; mov rax, ... */
	put_u64(&code->bytes, (uint64_t)stale_return_address);
	for (int slot = 0; slot < room; slot += 8)
		EMIT(0x48, 0x89, 0x44, 0x24, slot); /* mov [rsp + slot], rax */
	if (uses_rbp_for_data)
		EMIT(0x48, 0x89, 0xe5); /* mov rbp, rsp: it passes for a frame whose caller is decoy */
	EMIT(0xb9, 0, 0x20, 0, 0); /* mov ecx, 8192 */
	EMIT_MOVING(8, 0x50); /* again: push rax */
	EMIT_MOVING(-8, 0x58); /* pop rax */
	EMIT(0xff, 0xc9, 0x75, 0xfa); /* dec ecx; jnz again */
	EMIT_MOVING(8, 0x50);
	EMIT_MOVING(8, 0x50);
	EMIT(0xff, 0xd3); /* call rbx */
	/* Only the rules say how far this goes: reading the instructions does not. */
	EMIT(0xb8, (room + 16) / 2, 0, 0, 0); /* mov eax, ... */
	EMIT_MOVING(-room - 16, 0x48, 0x8d, 0x24, 0x44); /* lea rsp, [rsp + rax * 2] */
	if (uses_rbp_for_data) {
		EMIT_MOVING(-8, 0x5d); /* pop rbp */
		PUT(&code->rules, 0xc0 | 6);
	}
	EMIT_MOVING(-8, 0x5b); /* pop rbx */
	EMIT(0xc3);
	memcpy(address, code->bytes.data, code->bytes.size);
}

#define DEFINE_ROUND(n) \
	FRAME static void leaf_##n(void) { spin(10000); } \
	FRAME static void relay_##n(void) { inner(leaf_##n); } \
	FRAME static void driver_##n(void) { for (int i = 0; i < 100; i++) outer(relay_##n); }
DEFINE_ROUND(0)
DEFINE_ROUND(1)
DEFINE_ROUND(2)
DEFINE_ROUND(3)
static const callback drivers[VARIANTS] = { driver_0, driver_1, driver_2, driver_3 };

FRAME static void run_for(callback driver, double seconds)
{
	for (double end = thread_seconds() + seconds; thread_seconds() < end;)
		driver();
}

int main(int argc, char **argv)
{
	int all = PROT_READ | PROT_WRITE | PROT_EXEC;
	unsigned char *area = mmap(NULL, 4096, all, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static struct code outer_code, inner_code;

	double phase = atof(argv[4]);

	uses_rbp_for_data = !strcmp(argv[2], "data");
	decoy();
	start_publishing(argv[1]);
	await_go();
	for (int round = 0; thread_seconds() < atof(argv[3]); round++) {
		int variant = round % VARIANTS;

		withdraw(&outer_code);
		withdraw(&inner_code);
		compile(&outer_code, "outer", variant, area);
		compile(&inner_code, "inner", variant, area + 1024);
		publish(&outer_code);
		publish(&inner_code);
		outer = (generated)outer_code.address;
		inner = (generated)inner_code.address;
		run_for(drivers[variant], phase);
		move(&inner_code, area + 2048);
		inner = (generated)inner_code.address;
		run_for(drivers[variant], phase);
	}
	withdraw(&outer_code);
	withdraw(&inner_code);
	puts("{}");
	return 0;
}
