/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Notes the control frames of the fibre that a thread is running, and steps over YJIT's code.
 * runtimes/ruby reads the notes. Paths are in CRuby's source; vm_core.h has what names no other.
 */

#define RUBY_FRAMES_PER_CALL 32
#define RUBY_BLOCK_LEVELS 6 /* a block that is nested more deeply goes without its class */
#define RUBY_CLASS_VARIABLES 4 /* up to 3.2, a class's name is among its first few */

#define RUBY_MAGIC_MASK 0x7fff0001
#define RUBY_MAGIC_TOP 0x44440001
#define RUBY_MAGIC_C_FUNCTION 0x55550001
#define RUBY_MAGIC_DUMMY 0x79990001
#define RUBY_FRAME_IS_LOCAL 0x2
#define RUBY_FRAME_FINISHES 0x20
#define RUBY_FRAME_IS_NATIVE 0x80
/* An object's flags; include/ruby/internal/value_type.h, core/rstring.h and internal/imemo.h. */
#define RUBY_TYPE_MASK 0x1f
#define RUBY_CLASS 2 /* and the next, a module */
#define RUBY_STRING 5
#define RUBY_ARRAY 7
#define RUBY_MEMO_MASK 0xf01f
#define RUBY_SPECIAL_VARIABLES 0x201a
#define RUBY_METHOD_ENTRY 0x601a
#define RUBY_NOT_EMBEDDED_SHIFT 13

struct ruby_layout {
	u64 names_round; /* see needs_description */
	struct jit_region jit;
	struct state_shape context;
	u16 frame_size;
	u16 string_embedded; /* where its characters are; 16 in 3.1, whose flags hold their number */
	u16 singleton_flag;
	u16 class_name; /* these two from 3.3 on */
	u16 class_attached;
	u16 class_variables; /* before that: in 3.1 it leads to a table, and in 3.2 to an array */
};

/* The last of a description's details. */
enum ruby_trait {
	RUBY_IS_C_FUNCTION = 1,
	RUBY_IS_OF_SINGLETON = 2,
};

struct ruby_cursor {
	struct state_search context;
	u64 frame;
	u64 end;
};

struct ruby_scratch {
	/* The start of a rb_control_frame_t. */
	struct { u64 pc, sp, iseq, self, ep; } frame;
	/* What lies at and below a frame's ep. */
	struct { u64 method, outer, flags; } environment;
	/* method.h */
	struct { u64 flags, defined_class, definition, called_id, owner; } method;
	struct { u64 type, body, unused[2], id, serial; } definition;
	/* From a rb_iseq_constant_body's start, and from its location's. */
	struct { u32 type, size; u64 instructions; } body;
	struct { u64 path, base_label, label; u32 first_line; } location;
};

_Static_assert(sizeof(struct ruby_scratch) <= sizeof(((struct script_scratch *)0)->own), "scratch");

#define RUBY_ISEQ_BODY 16
#define RUBY_BODY_LOCATION 64

static __always_inline const struct ruby_layout *ruby_layout(const struct context *context)
{
	return (const void *)context->runtime->layout;
}

static __always_inline struct ruby_scratch *ruby_scratch(const struct context *context)
{
	return (void *)script_scratch(context)->own;
}

static __always_inline bool is_ruby_code(const struct context *context, u64 pc)
{
	return is_in_jit_region(&ruby_layout(context)->jit, pc);
}

static __always_inline u32 step_ruby(const struct context *context)
{
	return step_over_jit_region(context, &ruby_layout(context)->jit);
}

static __always_inline u64 ruby_flags(const struct context *context, u64 value)
{
	return may_be_pointer(value) ? user_u64(context, value) : 0;
}

/* Empty if this is not a string. No branch, for the verifier's sake. */
static __always_inline void ruby_text(const struct context *context, u64 value, struct text *text)
{
	struct { u64 flags, class, size, characters; } string;
	u64 embedded = ruby_layout(context)->string_embedded;

	read_bytes(context, &string, sizeof(string), value);
	u64 is_embedded = ~string.flags >> RUBY_NOT_EMBEDDED_SHIFT & 1;
	u64 has_size_in_flags = is_embedded & ~embedded >> 3;
	s64 negative_if_string = ((string.flags & RUBY_TYPE_MASK) ^ RUBY_STRING) - 1;

	OPAQUE(is_embedded);
	OPAQUE(has_size_in_flags);
	OPAQUE(negative_if_string);
	text->address = string.characters + is_embedded * (value + embedded - string.characters);
	text->size = string.size + has_size_in_flags * ((string.flags >> 14 & 31) - string.size);
	text->size &= negative_if_string >> 63;
}

/* A block's method is that of the environment around it; rb_vm_frame_method_entry. */
static __always_inline bool ruby_find_method(const struct context *context)
{
	struct ruby_scratch *found = ruby_scratch(context);

#pragma nounroll
	for (int i = 0; i < RUBY_BLOCK_LEVELS; i++) {
		u64 entry = found->environment.method, flags = ruby_flags(context, entry);

		if ((flags & RUBY_MEMO_MASK) == RUBY_SPECIAL_VARIABLES) {
			entry = user_u64(context, entry + 8);
			flags = ruby_flags(context, entry);
		}
		if ((flags & RUBY_MEMO_MASK) == RUBY_METHOD_ENTRY) {
			read_bytes(context, &found->method, sizeof(found->method), entry);
			return read_bytes(context, &found->definition, sizeof(found->definition),
					  found->method.definition);
		}
		if (found->environment.flags & RUBY_FRAME_IS_LOCAL ||
		    !read_bytes(context, &found->environment, sizeof(found->environment),
				(found->environment.outer & ~3ULL) - 16))
			break;
	}
	return false;
}

/*
 * Up to 3.2. Finds the first of a class's instance variables that has one of two types. `proof` is
 * for the agent to tell which variable that is: its id in 3.1, or the class's shape and its index.
 */
static __always_inline u64 ruby_class_variable(const struct context *context, u64 class, u64 type,
					       u64 *proof)
{
	enum { EXTENSION_TABLE = 8, TABLE_ENTRIES = 48, ENTRY_SIZE = 24 }; /* include/ruby/st.h */
	u64 slot = user_u64(context, class + ruby_layout(context)->class_variables), step = 8;

	if (ruby_layout(context)->string_embedded == 16) {
		step = ENTRY_SIZE;
		slot = user_u64(context, user_u64(context, slot + EXTENSION_TABLE) + TABLE_ENTRIES) + 16;
	}
#pragma nounroll
	for (u64 i = 0; i < RUBY_CLASS_VARIABLES; i++, slot += step) {
		u64 value = user_u64(context, slot);

		if (((ruby_flags(context, value) & RUBY_TYPE_MASK) | 1) == (type | 1)) {
			*proof = step == ENTRY_SIZE ? user_u64(context, slot - 8) :
						      (user_u64(context, class) & ~0ULL << 32) | i;
			return value;
		}
	}
	return 0;
}

/* The name is the last text. A singleton class goes by that of the class which it is attached to. */
static __always_inline void ruby_describe_class(const struct context *context, u64 class,
						struct description *description)
{
	const struct ruby_layout *layout = ruby_layout(context);
	u64 *proof = &description->details[2];

	if (ruby_flags(context, class) & layout->singleton_flag) {
		description->details[3] |= RUBY_IS_OF_SINGLETON;
		class = layout->class_name ? user_u64(context, class + layout->class_attached) :
					     ruby_class_variable(context, class, RUBY_CLASS, proof);
	}
	if ((ruby_flags(context, class) & (RUBY_TYPE_MASK - 1)) != RUBY_CLASS)
		return;
	ruby_text(context,
		  layout->class_name ? user_u64(context, class + layout->class_name) :
				       ruby_class_variable(context, class, RUBY_STRING, proof),
		  &description->texts[2]);
}

/*
 * The texts are the label and the path. The details are the instruction sequence's body and its
 * instructions, or else the C function and the id of its name. No two methods have one serial.
 */
static __always_inline u64 ruby_fingerprint(const struct context *context, bool is_c_function,
					    u64 *place)
{
	struct description *description = blank_description(context);
	struct ruby_scratch *found = ruby_scratch(context);
	/* One that define_method has made runs a block, which may be that of other methods too. */
	bool has_method = ruby_find_method(context) && (found->definition.type & 15) <= is_c_function;
	u64 hash = has_method ? mix(found->method.owner, found->definition.serial) : 1;

	found->location.first_line = 0;
	if (is_c_function) {
		description->details[0] = found->definition.body;
		description->details[1] = found->definition.id;
		description->details[3] = RUBY_IS_C_FUNCTION;
		hash *= has_method;
	} else {
		u64 body = user_u64(context, found->frame.iseq + RUBY_ISEQ_BODY);

		read_bytes(context, &found->body, sizeof(found->body), body);
		read_bytes(context, &found->location, sizeof(found->location), body + RUBY_BODY_LOCATION);
		description->details[0] = body;
		description->details[1] = found->body.instructions;
		if ((user_u32(context, found->location.path) & RUBY_TYPE_MASK) == RUBY_ARRAY)
			found->location.path = user_u64(context, found->location.path + 16);
		hash = mix(mix(hash, found->body.instructions), found->location.first_line);
#pragma nounroll
		for (int i = 0; i < 2 && hash; i++) {
			ruby_text(context, i ? found->location.path : found->location.label,
				  &description->texts[i]);
			hash = hash_text(context, hash, &description->texts[i]);
		}
		/* YJIT's code stores its pc only when it calls. */
		*place = (found->frame.pc - found->body.instructions) / 8;
		if (*place > found->body.size)
			*place = 0;
	}
	if (hash && needs_description(context, hash, ruby_layout(context)->names_round)) {
		if (has_method)
			ruby_describe_class(context, found->method.owner, description);
		describe_code(context, hash, found->location.first_line, description);
	}
	return hash;
}

static __always_inline void ruby_step(const struct context *context, struct ruby_cursor *cursor)
{
	struct ruby_scratch *found = ruby_scratch(context);

	read_bytes(context, &found->frame, sizeof(found->frame), cursor->frame);
	read_bytes(context, &found->environment, sizeof(found->environment), found->frame.ep - 16);
	cursor->frame += ruby_layout(context)->frame_size;
	u64 flags = found->environment.flags, magic = flags & RUBY_MAGIC_MASK;
	bool is_c_function = magic == RUBY_MAGIC_C_FUNCTION;

	/* Ruby's own backtraces leave these out too: a block written in C, and mere placeholders. */
	if ((flags & RUBY_FRAME_IS_NATIVE && !is_c_function) || magic == RUBY_MAGIC_DUMMY ||
	    (magic == RUBY_MAGIC_TOP && !found->frame.pc))
		return;
	u64 place = 0, fingerprint = ruby_fingerprint(context, is_c_function, &place);

	/* The YJIT of 3.1 links a frame in before it has filled it. */
	if (!fingerprint && context->walk->note_words == SCRIPT_NOTE_WORDS)
		return;
	note_script_frame(context, NOTE_FRAME, fingerprint, fingerprint ? place : 0);
	if (flags & RUBY_FRAME_FINISHES && !is_c_function)
		add_signed_note(context, NOTE_ENTRY, 0, 0);
}

/* Returns true to be called again. */
static __always_inline bool collect_ruby(const struct context *context)
{
	struct ruby_cursor *cursor = (void *)context->walk->cursor;

	if (!cursor->end) {
		struct { u64 stack, words, frame; } fibre; /* the start of a rb_execution_context_t */

		if (!find_thread_state(context, &ruby_layout(context)->context, &cursor->context))
			return true;
		if (!cursor->context.state ||
		    !read_bytes(context, &fibre, sizeof(fibre), cursor->context.state) || !fibre.frame)
			return false;
		cursor->frame = fibre.frame;
		cursor->end = fibre.stack + 8 * fibre.words;
		add_script_note(context, NOTE_STATE, 0, 0);
	}
	asm volatile("" ::: "memory");
#pragma nounroll
	for (int i = 0; i < RUBY_FRAMES_PER_CALL / pieces_of_a_call(context); i++) {
		if (cursor->frame >= cursor->end) {
			add_signed_note(context, NOTE_END, 0, 0);
			return false;
		}
		ruby_step(context, cursor);
		asm volatile("" ::: "memory"); /* so that every lap looks alike to the verifier */
	}
	return true;
}
