/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Finds the struct in which a runtime keeps a thread's state. The runtime has it in a thread-local
 * variable, for which a stripped file has no symbol. But its code passes the pointer from function
 * to function, so there is a copy near the top of the stack. Once found, it is remembered.
 */

#define STATE_WORDS_PER_CALL 256
#define STATE_WORDS_TO_SEARCH 1536

/* How to tell this thread's state from all else. The first three are offsets of members. */
struct state_shape {
	u16 link; /* of a pointer to another struct */
	u16 link_back; /* of a pointer in that one, which leads back to the state */
	u16 anchor; /* of a pointer into the stack, above the stack pointer */
	u16 reach_kb; /* how far above that may be; 0 if anywhere, on a stack that is the thread's own */
};

struct state_search {
	u64 state; /* 0 until it is found */
	u64 words_left;
	u64 position;
	u64 stack_size;
};

struct state_key {
	u64 task;
	u64 runtime;
};

BPF_TABLE("lru_hash", struct state_key, u64, thread_states, 8192);

static __always_inline bool is_thread_state(const struct context *context,
					    const struct state_shape *shape,
					    const struct state_search *search, u64 state)
{
	u64 height = user_u64(context, state + shape->anchor) - context->walk->registers[REGISTER_SP];

	return height < (shape->reach_kb * 1024ULL ?: search->stack_size) &&
	       user_u64(context, user_u64(context, state + shape->link) + shape->link_back) == state;
}

/* A read that faults costs as much as fifty that do not. */
static __always_inline bool may_be_pointer(u64 word)
{
	return word >> 22 && !(word & ~(ADDRESS_MASK & ~7ULL));
}

/* Returns true once the search has ended, well or not. `search` is zeroed before the first call. */
static __always_inline bool find_thread_state(const struct context *context,
					      const struct state_shape *shape,
					      struct state_search *search)
{
	struct state_key key = { context->walk->task, context->runtime->kind };

	if (!search->position) {
		u64 *known = thread_states.lookup(&key), state = known ? *known : 0;

		search->position = context->walk->registers[REGISTER_SP];
		search->stack_size = stack_in_use(context->walk);
		if (state && is_thread_state(context, shape, search, state))
			search->state = state;
		else if (search->stack_size - 1 < STATE_WORDS_TO_SEARCH * 8)
			search->words_left = search->stack_size / 8;
		else
			search->words_left = STATE_WORDS_TO_SEARCH;
		asm volatile("" ::: "memory");
	}
#pragma nounroll
	for (int i = 0; i < STATE_WORDS_PER_CALL / pieces_of_a_call(context) && search->words_left; i++) {
		u64 word = 0;

		search->words_left--;
		search->position += 8;
		if (!read_stack(context, &word, search->position - 8)) {
			search->position += -search->position & (COPY_PAGE_SIZE - 1); /* untouched */
		} else if (may_be_pointer(word) && is_thread_state(context, shape, search, word)) {
			search->state = word;
			search->words_left = 0;
			thread_states.update(&key, &search->state);
		}
		asm volatile("" ::: "memory"); /* so that every lap looks alike to the verifier */
	}
	return !search->words_left;
}
