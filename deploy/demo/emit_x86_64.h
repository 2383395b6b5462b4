/* The compiler's instructions for x86-64. */

#define EMIT(...) emit_bytes((uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

/* The scalar double instructions that take a register and a slot of the frame. */
enum opcode { LOAD = 0x10, STORE = 0x11, ADD = 0x58, MUL = 0x59, SUB = 0x5c, DIV = 0x5e };

static void emit_double(enum opcode opcode, int xmm, int slot)
{
	EMIT(0xf2, 0x0f, opcode, 0x45 | xmm << 3, -8 * (slot + 1));
}

static void emit_into_rax(const void *eight_bytes)
{
	EMIT(0x48, 0xb8);
	emit_bytes(eight_bytes, 8);
}

static void emit_call(void *function)
{
	emit_into_rax(&function);
	EMIT(0xff, 0xd0); /* call rax */
}

static void emit_constant(double value)
{
	emit_into_rax(&value);
	EMIT(0x66, 0x48, 0x0f, 0x6e, 0xc0); /* movq xmm0, rax */
}

static void emit_prologue(void)
{
	EMIT(0x55, 0x48, 0x89, 0xe5); /* push rbp; mov rbp, rsp */
	EMIT(0x48, 0x83, 0xec, 0x70); /* sub rsp, 14 slots */
}

static void emit_epilogue(void)
{
	EMIT(0xc9, 0xc3); /* leave; ret */
}
