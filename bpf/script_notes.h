/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The notes of the runtimes whose functions are named here, at the time of the sample. Their code
 * can be freed, and its addresses reused, before the agent looks. So a function is known by a
 * fingerprint, and its names are copied when a thread first runs it. runtimes/scripts reads this.
 */

#define TEXT_BYTES 512 /* longer than real names and paths, and than most line tables */
#define HASHED_TEXT_WORDS 8 /* of a text's end, where generated names and paths differ */
#define DESCRIBED_BITS 13
#define TEXTS_PER_CODE 3
#define DETAILS_PER_CODE 4

enum note_kind {
	NOTE_STATE, /* the rest belongs to another state; value: whether another thread made it */
	NOTE_FRAME, /* value: a place in the code; subject: that plus the code's fingerprint */
	NOTE_SUSPENDED_FRAME, /* likewise, for a generator that may only be passing on a throw() */
	NOTE_ENTRY, /* one call of the loop runs the frames just noted; subject: a local of it, or 0 */
	NOTE_BROKEN, /* the frames since the last entry led nowhere */
	NOTE_CODE, /* subject: fingerprint; value: first line. The details and the texts follow. */
	NOTE_TEXT, /* subject: its address; value: its whole size. The first bytes follow. */
	NOTE_END, /* the state has no more frames */
	NOTE_OWN, /* this and those above it mean what the runtime's own header says */
};

struct script_note {
	u64 subject;
	s32 value;
	u16 text_bytes;
	u8 character_size;
	u8 kind;
};

struct text {
	u64 address;
	u64 size;
	u64 character_size;
};

/* What each detail and text is, only the runtime's own header and reader know. */
struct description {
	u64 details[DETAILS_PER_CODE];
	struct text texts[TEXTS_PER_CODE];
};

struct script_scratch {
	struct description description;
	u64 hashed[HASHED_TEXT_WORDS];
	u64 own[27]; /* for the runtime's header */
};

_Static_assert(sizeof(struct script_scratch) <= sizeof(((struct walk *)0)->scratch), "scratch");

#define SCRIPT_NOTE_WORDS (sizeof(struct script_note) / sizeof(u64))
/* Descriptions that do not fit wait for the next sample. The rest is kept for frames. */
#define WORDS_FOR_DESCRIPTIONS (MAX_NOTE_WORDS * 2 / 3)

BPF_PERCPU_ARRAY(described_code, u64, 1 << DESCRIBED_BITS);

static __always_inline struct script_scratch *script_scratch(const struct context *context)
{
	return (void *)context->walk->scratch;
}

/* There is room for only one at a time. */
static __always_inline struct description *blank_description(const struct context *context)
{
	struct description *description = &script_scratch(context)->description;

	__builtin_memset(description, 0, sizeof(*description));
	return description;
}

static __always_inline void add_script_note(const struct context *context, u8 kind, u64 subject,
					    s32 value)
{
	struct script_note *note = (void *)add_notes(context, SCRIPT_NOTE_WORDS);

	if (note)
		*note = (struct script_note){ .subject = subject, .value = value, .kind = kind };
}

/* For the notes that decide a stack's names. */
static __always_inline void add_signed_note(const struct context *context, u8 kind, u64 subject,
					    s32 value)
{
	add_script_note(context, kind, subject, value);
	add_to_signature(context, subject + ((u64)kind << 56));
}

static __always_inline void note_script_frame(const struct context *context, u8 kind,
					      u64 fingerprint, s32 place)
{
	add_signed_note(context, kind, fingerprint + place, place);
}

/* An entry counts by its height on the stack, which is the same in every thread. */
static __always_inline void note_anchored_entry(const struct context *context, u64 anchor)
{
	add_script_note(context, NOTE_ENTRY, anchor, 0);
	add_to_signature(context, anchor - context->walk->registers[REGISTER_SP]);
}

/* Mixes in the end of a text. Returns 0 if it cannot be read. */
static __always_inline u64 hash_text(const struct context *context, u64 hash,
				     const struct text *text)
{
	u64 *end = script_scratch(context)->hashed;
	u64 size = clamp_below(text->size, HASHED_TEXT_WORDS * sizeof(u64));

	__builtin_memset(end, 0, HASHED_TEXT_WORDS * sizeof(u64));
	if (!read_bytes(context, end, size, text->address + text->size - size))
		return 0;
#pragma unroll
	for (int i = 0; i < HASHED_TEXT_WORDS; i++)
		hash = mix(hash, end[i]);
	return mix(hash, text->size);
}

/* For a string that ends in a zero byte: the agent finds that. Mixes in the string's start. */
static __always_inline u64 hash_c_string(const struct context *context, u64 hash, u64 address,
					 struct text *text)
{
	u64 *start = script_scratch(context)->hashed, is_in_string = -1;

	text->address = address;
	text->size = TEXT_BYTES - 1;
	if (!read_user(context, start, address + TEXT_BYTES))
		text->size = clamp_below(-address & (COPY_PAGE_SIZE - 1), TEXT_BYTES);
	__builtin_memset(start, 0, HASHED_TEXT_WORDS * sizeof(u64));
	read_bytes(context, start, clamp_below(text->size, HASHED_TEXT_WORDS * sizeof(u64)), address);
#pragma unroll
	for (int i = 0; i < HASHED_TEXT_WORDS; i++) {
		/* The lowest bit that is set in this marks the first zero byte. */
		u64 zeros = (start[i] - 0x0101010101010101) & ~start[i] & 0x8080808080808080;
		s64 before_zero = ((zeros & -zeros) >> 7) - 1;

		OPAQUE(before_zero);
		hash = mix(hash, start[i] & before_zero & is_in_string);
		is_in_string &= before_zero >> 63;
	}
	return hash;
}

/*
 * Whether this thread's notes have yet to describe this code. They must, if it returns true.
 * Each is described once, until the agent changes `round` to ask again.
 */
static __always_inline bool needs_description(const struct context *context, u64 fingerprint,
					      u64 round)
{
	struct sample *sample = &context->walk->sample;
	struct process_key *process = &sample->thread.process;
	u64 thread = (u64)process->exec_count << 32 | sample->thread.tid;
	u64 stamp = mix(mix(fingerprint, process->start_ns), thread);
	int slot = stamp >> (64 - DESCRIBED_BITS);
	u64 *described = described_code.lookup(&slot);

	stamp += round;
	if (!described || *described == stamp || context->walk->note_words > WORDS_FOR_DESCRIPTIONS)
		return false;
	*described = stamp;
	return true;
}

static __always_inline void note_text(const struct context *context, const struct text *text)
{
	struct script_note *note = (void *)add_notes(context, SCRIPT_NOTE_WORDS + TEXT_BYTES / 8);
	u64 size = clamp_below(text->size, TEXT_BYTES);

	if (!note)
		return;
	note->kind = NOTE_TEXT;
	note->subject = text->address;
	note->value = text->size;
	note->character_size = text->character_size;
	note->text_bytes = size;
	read_bytes(context, note + 1, size, text->address);
	context->walk->note_words -= (TEXT_BYTES - size) / sizeof(u64);
}

static __always_inline void describe_code(const struct context *context, u64 fingerprint,
					  s32 first_line, const struct description *description)
{
	struct script_note *note = (void *)add_notes(context, SCRIPT_NOTE_WORDS + DETAILS_PER_CODE);

	if (!note)
		return;
	*note = (struct script_note){ .subject = fingerprint, .value = first_line, .kind = NOTE_CODE };
	__builtin_memcpy(note + 1, description->details, sizeof(description->details));
	/* The agent must read this sample, however like an earlier one it is. */
	context->walk->sample.signature += context->walk->sample.header.time;
#pragma nounroll
	for (int i = 0; i < TEXTS_PER_CODE; i++)
		note_text(context, &description->texts[i]);
}
