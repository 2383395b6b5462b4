/* The compiler's instructions for arm64. */

#define EMIT(...) emit_bytes((uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

/* The scalar double instructions, of which only the last two take a slot of the frame. */
enum opcode { MUL = 0x08, DIV = 0x18, ADD = 0x28, SUB = 0x38, STORE = 0, LOAD = 0x40 };

static void emit_double(enum opcode opcode, int d, int slot)
{
	if (opcode == LOAD || opcode == STORE) {
		EMIT(0xfd0003e0 | opcode << 16 | slot << 10 | d); /* ldr or str d, [sp, #slot] */
	} else {
		emit_double(LOAD, 2, slot);
		EMIT(0x1e620000 | opcode << 8 | d << 5 | d); /* op d, d, d2 */
	}
}

static void emit_into_x16(const void *eight_bytes)
{
	uint16_t parts[4];

	memcpy(parts, eight_bytes, sizeof(parts));
	for (int i = 0; i < 4; i++)
		EMIT(0xf2800010 | i << 21 | parts[i] << 5); /* movk */
}

static void emit_call(void *function)
{
	emit_into_x16(&function);
	EMIT(0xd63f0200); /* blr x16 */
}

static void emit_constant(double value)
{
	emit_into_x16(&value);
	EMIT(0x9e670200); /* fmov d0, x16 */
}

static void emit_prologue(void)
{
	EMIT(0xa9bf7bfd, 0x910003fd); /* stp x29, x30, [sp, #-16]!; mov x29, sp */
	EMIT(0xd101c3ff); /* sub sp, sp, #14 slots */
}

static void emit_epilogue(void)
{
	EMIT(0x910003bf, 0xa8c17bfd, 0xd65f03c0); /* mov sp, x29; ldp x29, x30, [sp], #16; ret */
}
