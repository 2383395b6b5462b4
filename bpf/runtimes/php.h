/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Notes the frames of PHP's one thread, and steps over the code of opcache's JIT. runtimes/php reads
 * the notes. The structs are those of PHP's Zend/zend_compile.h.
 */

#define PHP_FRAMES_PER_CALL 32
#define PHP_INTERNAL_FUNCTION 1
#define PHP_CALL_IS_TOP (1 << 17)
#define PHP_CLASS_NAME 8 /* Zend/zend.h */
#define PHP_STRING_SIZE 16 /* Zend/zend_types.h; the characters follow */
#define PHP_INSTRUCTION_SIZE 32
#define PHP_INSTRUCTION_LINE 24
/* ZEND_VM_IP_GLOBAL_REG in Zend/zend_execute.c, by its position in the saved registers. */
#define PHP_INSTRUCTION_REGISTER (HAS_LINK_REGISTER ? 28 : 0)

struct php_layout {
	u64 names_round; /* see needs_description */
	struct jit_region jit;
	u64 current_frame; /* the address of that member of executor_globals */
	u64 loop_start; /* of execute_ex */
	u64 loop_size;
	u16 function_instruction_count;
	u16 function_instructions;
	u16 function_file; /* its first line follows */
	u16 function_handler;
};

struct php_cursor {
	u64 frame;
	u64 has_begun;
	u64 instruction; /* for the innermost frame, where that is more recent than its own */
};

struct php_scratch {
	/* The start of a zend_execute_data, and of any zend_function. */
	struct { u64 instruction, call, result, function, object, flags, previous; } frame;
	struct { u8 type; u32 flags; u64 name, scope; } function;
	struct { u64 file; u32 first_line; } source;
};

_Static_assert(sizeof(struct php_scratch) <= sizeof(((struct script_scratch *)0)->own), "scratch");

static __always_inline const struct php_layout *php_layout(const struct context *context)
{
	return (const void *)context->runtime->layout;
}

static __always_inline bool is_php_code(const struct context *context, u64 pc)
{
	return is_in_jit_region(&php_layout(context)->jit, pc);
}

static __always_inline u32 step_php(const struct context *context)
{
	return step_over_jit_region(context, &php_layout(context)->jit);
}

/* 0 if the frame has yet to store an instruction of its own. */
static __always_inline u32 php_line(const struct context *context, u64 function, u64 instruction)
{
	const struct php_layout *layout = php_layout(context);
	u64 offset = instruction - user_u64(context, function + layout->function_instructions);
	u64 count = user_u32(context, function + layout->function_instruction_count);

	if (offset / PHP_INSTRUCTION_SIZE >= count)
		return 0;
	return user_u32(context, instruction + PHP_INSTRUCTION_LINE);
}

/*
 * Without opcache, each request frees its code. So a function is known by its texts alone: its
 * name, its file and its class's name. The first detail is an internal function's handler.
 */
static __always_inline void php_note_frame(const struct context *context, struct php_scratch *found)
{
	struct description *description = blank_description(context);
	const struct php_layout *layout = php_layout(context);
	u64 function = found->frame.function, class_name = 0;
	u32 line = 0;

	found->source.file = found->source.first_line = 0;
	if (found->function.type == PHP_INTERNAL_FUNCTION) {
		description->details[0] = user_u64(context, function + layout->function_handler);
	} else {
		read_bytes(context, &found->source, sizeof(found->source),
			   function + layout->function_file);
		line = php_line(context, function, found->frame.instruction);
	}
	if (found->function.scope)
		class_name = user_u64(context, found->function.scope + PHP_CLASS_NAME);
	description->texts[0].address = found->function.name;
	description->texts[1].address = found->source.file;
	description->texts[2].address = class_name;
	u64 hash = found->source.first_line + 1;

#pragma nounroll
	for (int i = 0; i < TEXTS_PER_CODE && hash; i++) {
		struct text *text = &description->texts[i];

		if (text->address) {
			text->size = user_u64(context, text->address + PHP_STRING_SIZE);
			text->address += PHP_STRING_SIZE + 8;
			hash = hash_text(context, hash + i, text);
		}
	}
	if (hash && needs_description(context, hash, layout->names_round))
		describe_code(context, hash, found->source.first_line, description);
	note_script_frame(context, NOTE_FRAME, hash, hash ? line : 0);
}

static __always_inline void php_step(const struct context *context, struct php_cursor *cursor)
{
	struct php_scratch *found = (void *)script_scratch(context)->own;

	read_bytes(context, &found->frame, sizeof(found->frame), cursor->frame);
	cursor->frame = found->frame.previous;
	if (cursor->instruction)
		found->frame.instruction = cursor->instruction;
	cursor->instruction = 0;
	/* One with no function stands for the generators that delegate to the one that is running. */
	if (!found->frame.function ||
	    !read_bytes(context, &found->function, sizeof(found->function), found->frame.function))
		return;
	/* This is at the bottom of a fibre, which has a stack of its own; Zend/zend_fibers.c. */
	if (found->function.type == PHP_INTERNAL_FUNCTION && !found->function.name) {
		cursor->frame = 0;
		return;
	}
	php_note_frame(context, found);
	if (found->function.type != PHP_INTERNAL_FUNCTION && found->frame.flags & PHP_CALL_IS_TOP)
		add_signed_note(context, NOTE_ENTRY, 0, 0);
}

/* Returns true to be called again. */
static __always_inline bool collect_php(const struct context *context)
{
	const struct php_layout *layout = php_layout(context);
	struct php_cursor *cursor = (void *)context->walk->cursor;
	struct walk *walk = context->walk;

	if (!cursor->has_begun) {
		/* Any other thread is a library's. */
		if (leader_of(walk->task) != walk->task)
			return false;
		cursor->has_begun = 1;
		cursor->frame = user_u64(context, layout->current_frame);
		if (walk->registers[REGISTER_PC] - layout->loop_start < layout->loop_size)
			cursor->instruction = walk->registers[PHP_INSTRUCTION_REGISTER];
		add_script_note(context, NOTE_STATE, 0, 0);
	}
	asm volatile("" ::: "memory");
#pragma nounroll
	for (int i = 0; i < PHP_FRAMES_PER_CALL / pieces_of_a_call(context); i++) {
		if (!cursor->frame) {
			add_signed_note(context, NOTE_END, 0, 0);
			return false;
		}
		php_step(context, cursor);
		asm volatile("" ::: "memory"); /* so that every lap looks alike to the verifier */
	}
	return true;
}
