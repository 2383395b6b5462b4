/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Walks a user stack. It takes only a task and its registers, so any program type can use it. */

#define FRAMES_PER_CALL 48
#define MAX_TAIL_CALLS 33
#define MAX_RUNTIME_CALLS 24 /* if the walk has left that many */
#define MAX_FRAME_POINTER_STEP (1 << 20) /* generated code has no larger frames */

_Static_assert((MAX_USER_FRAMES + MAX_SPARE_LAPS) / FRAMES_PER_CALL + 4 <= MAX_TAIL_CALLS,
	       "the walk must leave calls for a runtime's pass, and for sending");

/* False for kernel threads, late in an exit, and while an exec has yet to start the program. */
static __always_inline bool has_user_stack(u64 task, const u64 *registers)
{
	u64 memory = kernel_u64(task + OFFSET_task_struct__mm);

	return memory && kernel_u64(memory + OFFSET_mm_struct__start_code) &&
	       (registers[REGISTER_SP] || is_32_bit(registers));
}

static __always_inline void begin_walk(struct walk *walk)
{
	struct sample *sample = &walk->sample;
	struct address_space *space = address_space_of(&sample->thread.process);
	const struct runtime *runtime = runtime_of(&sample->thread.process);

	walk->runtime.known_since = 0;
	walk->note_words = walk->is_urgent = walk->window_size = 0;
	if (runtime) {
		bpf_probe_read_kernel(&walk->runtime, sizeof(walk->runtime), runtime);
		/* A forked child: until the agent has met it, the names of its new threads go unread. */
		walk->is_urgent = name_origin_of(&sample->thread.process) == NAME_ORIGIN_UNKNOWN;
	}
	__builtin_memset(walk->cursor, 0, sizeof(walk->cursor));
	sample->user_frames = 0;
	sample->flags = 0;
	sample->token = space ? space->token : 0;
	sample->signature = sample->token * HASH_MULTIPLIER;
	sample->next.pc = walk->registers[REGISTER_PC];
	sample->next.sp = walk->registers[REGISTER_SP];
	sample->next.fp = walk->registers[REGISTER_FP];
#if HAS_LINK_REGISTER
	walk->link_register = walk->registers[REGISTER_LINK];
#endif
	/* A perf map has no times, but its length at this instant says which lines existed. */
	sample->perf_map_size = -1;
	if (space && space->perf_map_inode)
		sample->perf_map_size = kernel_u64(space->perf_map_inode + OFFSET_inode__i_size);

	if (!has_user_stack(walk->task, walk->registers))
		sample->outcome = OUTCOME_WHOLE;
	else if (is_32_bit(walk->registers))
		sample->outcome = OUTCOME_COMPAT;
	else
		sample->outcome = space ? STILL_WALKING : OUTCOME_NO_MAPPING;
}

/* As `callers_sp_past_copy` in arch/x86_64/conventions.py, which says why. */
static __always_inline u64 callers_sp_past_copy(const struct context *context, u64 fp)
{
	enum { BEFORE, RETURN_ADDRESS = 2, COPY_END, SAVED_REGISTERS = 6 };
	u64 *words = context->walk->scratch;

	read_bytes(context, words, (COPY_END + SAVED_REGISTERS + 2) * sizeof(u64), fp - 8);
	/* No branch, for the verifier's sake. The padding is one word or none. */
	u64 padding = words[BEFORE] - fp - 16, is_padded = padding >> 3 & 1;
	u64 original = words[COPY_END + SAVED_REGISTERS + is_padded];
	u64 differences = (padding & ~8ULL) | (original ^ words[RETURN_ADDRESS]);
	s64 negative_if_no_copy = differences | -differences;

	OPAQUE(negative_if_no_copy);
	return fp + 16 + ((padding + (SAVED_REGISTERS + 1) * 8) & ~(negative_if_no_copy >> 63));
}

static __always_inline bool find_caller(const struct context *context, const struct rule *rule,
					const struct frame_registers *frame,
					struct frame_registers *caller)
{
	u64 pc_slot, fp_slot, fp_offset;

	switch (rule->kind) {
	case RULE_SIGNAL:
#if HAS_LINK_REGISTER
		read_user(context, &context->walk->link_register, frame->sp + SIGNAL_FRAME_LINK);
#endif
		return read_user(context, &caller->pc, frame->sp + SIGNAL_FRAME_PC) &&
		       read_user(context, &caller->sp, frame->sp + SIGNAL_FRAME_SP) &&
		       read_user(context, &caller->fp, frame->sp + SIGNAL_FRAME_FP);
	case RULE_FRAME_OR_COPY:
	case RULE_FRAME_POINTER:
		if (frame->fp - frame->sp > MAX_FRAME_POINTER_STEP)
			return false;
		/* fall through */
	case RULE_OWN_STACK:
		if (frame->fp & 7)
			return false;
		caller->sp = frame->fp + 16;
		if (!HAS_LINK_REGISTER && rule->kind == RULE_FRAME_OR_COPY)
			caller->sp = callers_sp_past_copy(context, frame->fp);
		fp_slot = frame->fp;
		pc_slot = frame->fp + 8;
		break;
	case RULE_SP_BASED:
	case RULE_FP_BASED:
	case RULE_OTHER_STACK:
	case RULE_PLT:
		if (rule->kind == RULE_PLT)
			caller->sp = plt_cfa(frame->pc, frame->sp, rule->cfa_offset);
		else if (rule->kind == RULE_SP_BASED)
			caller->sp = frame->sp + rule->cfa_offset;
		else
			caller->sp = frame->fp + rule->cfa_offset;
		fp_offset = widened(rule->fp_offset);
		fp_slot = fp_offset ? caller->sp + fp_offset : 0;
		if (HAS_LINK_REGISTER && !rule->return_offset) {
			caller->pc = context->walk->link_register;
			caller->fp = frame->fp;
			return !(context->walk->sample.flags & SAMPLE_AT_RETURN_ADDRESS) && !fp_slot;
		}
		if (caller->sp <= frame->sp && rule->kind != RULE_OTHER_STACK)
			return false;
		pc_slot = caller->sp + rule->return_offset;
		break;
	default:
		return false;
	}
	caller->fp = frame->fp;
	return (!fp_slot || read_stack(context, &caller->fp, fp_slot)) &&
	       read_stack(context, &caller->pc, pc_slot);
}

/*
 * A runtime's fibre, such as Ruby's, starts with no return address. Or on arm64 it is entered by a
 * return, and so has no frame pointer and its own start as that address, which follows no call.
 */
static __always_inline bool is_start_of_fibre(const struct context *context,
					      const struct frame_registers *caller)
{
#if HAS_LINK_REGISTER
	u32 before;

	if (caller->pc && !caller->fp)
		return read_bytes(context, &before, sizeof(before), caller->pc - sizeof(before)) &&
		       !is_call_instruction(before);
#endif
	return !caller->pc;
}

/* Records one frame and moves on to its caller. Anything doubtful is left to the agent. */
static __always_inline u32 step(const struct context *context)
{
	struct sample *sample = &context->walk->sample;
	u64 address = sample->next.pc - (sample->flags & SAMPLE_AT_RETURN_ADDRESS) / 4;
	struct frame *frame = user_frame(sample, sample->user_frames);
	struct frame_registers caller = {};
	struct rule rule;

	if (sample->user_frames >= MAX_USER_FRAMES || !frame)
		return OUTCOME_TOO_DEEP;
	/* For each NAME that has step_NAME: */
	if (runs_in(context, RUNTIME_NAME) && is_NAME_code(context, sample->next.pc))
		return step_NAME(context);
	/* End of each. */
	u32 missing = find_rule(sample->token, address, &rule);

	if (missing)
		return missing;
	if (HAS_LINK_REGISTER && sample->flags & SAMPLE_SP_IN_DOUBT &&
	    !settle_sp(&rule, &sample->next))
		return OUTCOME_FOR_AGENT;
	/* The signal trampoline is entered at its first byte, with no call before it. */
	if (rule.kind == RULE_SIGNAL)
		address = sample->next.pc;
	add_frame(context, frame, address, address);
	if (rule.kind == RULE_OUTERMOST || (rule.kind == RULE_OWN_STACK && !sample->next.fp)) {
		sample->user_frames++;
		return OUTCOME_WHOLE;
	}
	bool uses_frame_pointer = rule.kind >= RULE_FRAME_POINTER;

	if (uses_frame_pointer && !(sample->flags & SAMPLE_AT_RETURN_ADDRESS)) {
		/* Interrupted code may have no frame. The agent can mend that for the leaf only. */
		if (sample->user_frames)
			return OUTCOME_FOR_AGENT;
		sample->flags |= SAMPLE_LEAF_USED_FRAME_POINTER;
	}
	if (!find_caller(context, &rule, &sample->next, &caller))
		return OUTCOME_FOR_AGENT;

	sample->flags &= ~SAMPLE_SP_IN_DOUBT;
	if (uses_frame_pointer)
		sample->flags |= SAMPLE_USED_FRAME_POINTER | HAS_LINK_REGISTER * SAMPLE_SP_IN_DOUBT;
	if (rule.kind == RULE_SIGNAL)
		sample->flags &= ~SAMPLE_AT_RETURN_ADDRESS;
	else
		sample->flags |= SAMPLE_AT_RETURN_ADDRESS;
	caller.pc &= ADDRESS_MASK;
	sample->next = caller;
	sample->user_frames++;
	if (uses_frame_pointer || !context->runtime)
		return STILL_WALKING;
	return is_start_of_fibre(context, &caller) ? OUTCOME_WHOLE : STILL_WALKING;
}

/* A runtime that takes its own steps first notes what the agent needs in order to take more. */
static __always_inline void begin_runtime_walk(const struct context *context)
{
	/* For each NAME that has begin_NAME_walk: */
	if (runs_in(context, RUNTIME_NAME))
		begin_NAME_walk(context);
	/* End of each. */
}

static __always_inline void walk_some_frames(const struct context *context)
{
	struct sample *sample = &context->walk->sample;

	if (!context->walk->note_words && sample->outcome == STILL_WALKING)
		begin_runtime_walk(context);
#pragma nounroll
	for (int i = 0; i < FRAMES_PER_CALL && sample->outcome == STILL_WALKING; i++) {
		sample->outcome = step(context);
		asm volatile("" ::: "memory"); /* so that every lap looks alike to the verifier */
	}
	/* For each NAME that has step_NAME_leaf: */
	if (sample->outcome == AT_RUNTIME_LEAF && runs_in(context, RUNTIME_NAME))
		sample->outcome = step_NAME_leaf(context);
	/* End of each. */
}
