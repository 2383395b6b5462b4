/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Everything that crosses to the agent. A test compares it with kernel/abi.py. */

#define NAME_SIZE 16
#define MAX_KERNEL_FRAMES 127 /* the default of kernel.perf_event_max_stack */
#define MAX_USER_FRAMES 1024
#define WORDS_PER_FRAME 4
#define MAX_FRAME_WORDS (MAX_KERNEL_FRAMES + WORDS_PER_FRAME * MAX_USER_FRAMES)
/* Set in every key that is not an address. Python hashes numbers of under 60 bits fastest. */
#define RUNTIME_KEY_BIT 0x800000000000000
#define MAX_NOTE_WORDS 3968 /* what a per-CPU map value of 32 kB leaves */
#define LAYOUT_WORDS 48
#define MAX_RUNTIMES 2 /* that are read in one process */
#define MAX_PATTERNS 128 /* each costs old verifiers 400 steps, in each place that tests a name */
#define MAX_FOLLOWED_CGROUPS 4096
#define LOAD_MARK 0x64616f6c /* the high half of a constant that the loader replaces; see at_load.h */
#define MAX_EXECUTABLE_NAME 63 /* its automaton's states must fit in 64 bits */
#define MAX_REGISTERS 34 /* the largest register file, arm64's */
#define COPY_PAGE_SIZE 4096
#define LEAF_CODE_SIZE 64
#define LEAF_STACK_SIZE 256 /* room for a frameless function to push every register */
#define CHUNK_SHIFT 10
#define CHUNK_ROWS 128 /* one row per 8 bytes of code; real code has one per 30 or more */
#define MAX_RULES 8192 /* node and its libraries have about 1,500 distinct rules */

/* Selection. Each u64 called "targets" has one bit per target. */

/* See thinning.h. */
struct thinning {
	u16 samples;
	u16 waits;
	u32 thread_changes; /* newborn threads, and renames */
};

struct config {
	u64 period_ns;
	u64 ring_size;
	u64 pid_namespace;
	u64 cgroup_root;
	u64 descendant_targets; /* those that follow children */
	u64 narrowed_targets; /* those that list the threads they want */
	u64 thread_glob_targets; /* those that do so by name */
	u64 name_testing_targets; /* those that choose or exclude threads by name */
	u64 following_targets; /* those that choose by container, pod or a cgroup's glob */
	u64 wait_targets;
	u64 off_cpu_only_targets;
	u32 pid_namespace_level;
	u32 generation; /* changes with the selectors, which ends all cached verdicts */
	u8 selects_process_names;
	u8 selects_cgroups;
	u8 selects_thread_ids;
	u8 has_several_targets;
	u32 leaves_stacks_to_sweeps; /* those of waits: a dump wants one of each thread, and no more */
	struct thinning keeps_one_in;
};

/* What is known of a process or thread by its id. */
struct choice {
	u64 targets; /* those that chose it, or an ancestor, by id */
	u64 executable_targets; /* those that match its executable's name */
	u64 misled_targets; /* those that match its name only because the kernel has cut that */
	u64 start_ticks; /* as in /proc, so that a reused id is not mistaken */
	u64 launcher_exec_count; /* plus one, while a launched command is still the agent's fork */
};

struct followed_cgroup {
	u64 targets;
	u32 container; /* the agent's number for it, or 0 */
	u32 unused;
};

struct verdict {
	u64 process_targets;
	u64 thread_targets;
	u64 excluding_targets;
};

/* A glob as an automaton. State bit N means "N bytes of the pattern are matched". */
struct pattern {
	struct verdict verdict;
	u16 stay; /* states at a star */
	u16 accept;
	u32 unused;
	u16 enter[256]; /* by byte: the states that it leads into */
};

/* A --process glob at its full length, for the names of executables. */
struct long_pattern {
	u64 targets;
	u64 stay;
	u64 accept;
	u64 accept_if_cut; /* 0 unless it is longer than the kernel's names */
	u64 enter[256];
};

struct process_key {
	u64 start_ns;
	u32 pid;
	u32 exec_count;
};

/* Where the names of a process's threads come from. Until the agent has looked, it is unknown. */
enum name_origin {
	NAME_ORIGIN_UNKNOWN,
	NAME_ORIGIN_KERNEL,
	NAME_ORIGIN_RUNTIME,
};

struct thread_key {
	struct process_key process;
	u64 tid;
};

/* What the agent has decided from a thread's full name. */
struct thread_verdict {
	u64 rejecting_targets;
	u64 kernel_name[NAME_SIZE / 8]; /* the verdict ends when the thread changes this */
	u64 generation; /* or when the selectors change */
	u64 reported_at; /* when the agent was last told that the thread runs */
};

struct thread_identity {
	struct process_key process;
	u64 targets;
	u32 tid;
	u32 container; /* as in struct followed_cgroup */
	char process_name[NAME_SIZE];
	char thread_name[NAME_SIZE];
};

/* Unwinding. */

struct address_space {
	u64 perf_map_inode;
	u32 token; /* changes whenever something that the kernel was uploaded stops being true */
	u32 switches_stacks; /* or may do, and link them by frame pointers, as Go does */
	u64 wakeup_interval_ns; /* new code in this process wakes the agent no more often */
};

struct runtime {
	u64 kind; /* its position among those that the registry gives headers */
	u64 known_since; /* a stack from before then lacks the runtime's frames */
	u64 layout[LAYOUT_WORDS]; /* that runtime's own struct */
};

/* Only the first may take steps inside the walk. One that is not in use is known since 0. */
struct runtimes {
	struct runtime each[MAX_RUNTIMES];
};

struct mapping_key {
	u32 prefix_bits;
	u32 token;
	u8 address[8]; /* big-endian, for the prefix trie */
};

struct mapping {
	u64 bias;
	u32 module; /* 0 for code that has no rules */
	u32 fallback; /* the kind of rule for code that has none */
};

struct chunk_key {
	u32 module;
	u32 index;
};

/* The rows of one piece of a module. Unused rows have the largest offset. */
struct chunk {
	u16 offsets[CHUNK_ROWS];
	u16 rules[CHUNK_ROWS];
};

enum rule_kind {
	RULE_FOR_AGENT, /* cannot be expressed here */
	RULE_NONE,
	RULE_OUTERMOST,
	RULE_SP_BASED,
	RULE_FP_BASED,
	RULE_PLT,
	RULE_SIGNAL,
	RULE_OTHER_STACK, /* as RULE_FP_BASED, but the caller's stack may lie anywhere */
	RULE_FRAME_POINTER,
	RULE_FRAME_OR_COPY, /* the same, for code that may realign the stack and copy its frame there */
	RULE_OWN_STACK, /* a frame-pointer chain on a stack of the runtime's, which ends in 0 */
};

struct rule {
	s32 cfa_offset;
	s32 fp_offset; /* from the CFA; 0 if the register is unchanged */
	s32 return_offset; /* likewise; 0 if the address is in the link register */
	u32 kind;
};

/* Records in the ring. A sample's leaf, pages and notes come just before it, from the same CPU. */

enum record_kind {
	RECORD_SAMPLE,
	RECORD_LEAF,
	RECORD_PAGE,
	RECORD_CLOCK,
	RECORD_NOTES,
	RECORD_WAIT,
	RECORD_BIRTH, /* a struct clock, among the requests for names */
	RECORD_SECOND_NOTES, /* those of the second runtime in a process */
};

enum outcome {
	OUTCOME_WHOLE,
	OUTCOME_TOO_DEEP,
	OUTCOME_COMPAT, /* a 32-bit process */
	/* The rest are misses: the agent finishes the walk from a copy. */
	OUTCOME_NO_MAPPING,
	OUTCOME_NO_CHUNK,
	OUTCOME_FOR_AGENT,
};

enum sample_flag {
	SAMPLE_USED_FRAME_POINTER = 1,
	SAMPLE_LEAF_USED_FRAME_POINTER = 2,
	SAMPLE_AT_RETURN_ADDRESS = 4, /* the pc in `next` follows a call */
	SAMPLE_SP_IN_DOUBT = 8, /* the sp in `next` may be too low */
};

enum counter {
	COUNTER_CLOCKS_LOST,
	COUNTER_CHILDREN_LOST,
	COUNTER_LOSSES, /* of all kinds and targets */
	COUNTER_COUNT,
};

enum loss {
	LOSS_RING_FULL,
	LOSS_WAIT_LOST,
	LOSS_OVER_BUDGET,
	LOSS_COUNT,
};

/* What each combination of targets has lost, and has lately taken of what is shared. */
struct target_losses {
	u64 lost[LOSS_COUNT];
	u64 second;
	u64 reserve_bytes;
};

struct record_header {
	u32 kind;
	u32 cpu;
	u64 time;
};

struct frame_registers {
	u64 pc;
	u64 sp;
	u64 fp;
};

/* Every frame has this shape, in native code and in every runtime. */
struct frame {
	struct frame_registers registers; /* a return address is stored less one */
	u64 key; /* decides its name: its address, or a runtime's hash of what runs there */
};

struct sample {
	struct record_header header;
	struct thread_identity thread;
	u64 weight; /* 0 for the stack of a wait */
	s64 perf_map_size; /* -1 if unknown */
	u64 signature; /* a hash of all the keys and notes that decide the user frames' names */
	u32 token;
	u16 kernel_frames;
	u16 user_frames;
	u32 outcome;
	u32 flags;
	struct frame_registers next; /* the first frame that was not walked */
	/* Kernel addresses, and then a struct frame for each user frame, both from the leaf. */
	u64 frames[MAX_FRAME_WORDS];
};

/* What a runtime's pass saw of its own frames. Only that runtime's reader knows the format. */
struct notes {
	struct record_header header;
	u64 words[MAX_NOTE_WORDS];
};

struct leaf {
	struct record_header header;
	u32 code_size;
	u32 stack_size;
	u64 registers[MAX_REGISTERS];
	u8 code[LEAF_CODE_SIZE];
	u8 stack[LEAF_STACK_SIZE];
};

struct page {
	struct record_header header;
	u64 address;
	u8 bytes[COPY_PAGE_SIZE];
};

/* A reading of one thread's CPU accounting. */
/* What the kernel has accounted to a thread since its birth. */
struct times {
	u64 cpu_ns;
	u64 runqueue_ns;
	u64 stints; /* how often it has been given a CPU, modulo 2^32 */
};

struct clock {
	struct record_header header;
	struct thread_identity thread;
	u64 task; /* the same throughout a thread's life, which its id is not */
	s64 born; /* in a time namespace, it may be before the clock's zero */
	struct times times;
	struct times skipped; /* at its last reading that was left out for the agent's budget */
	u32 stands_for; /* the weight of the time since its last reading, left out or not */
	u32 is_final;
};

/* Waiting. */

enum wait_kind {
	WAIT_SLEEPING,
	WAIT_UNINTERRUPTIBLE,
	WAIT_RUNNABLE,
	WAIT_UNBORN, /* runnable, and has never run */
};

struct wait_span {
	u64 since; /* 0 while the thread runs */
	u64 ready_at; /* when it was woken */
	u64 captured_at; /* the time of the sample that has its stack */
	u64 site;
	u32 rarity; /* it was chosen with a chance of one in this many; 0 if it was not */
	u16 kind;
	u16 stands_for; /* this many waits, under the agent's budget; 0 if it is left out */
};

struct wait {
	struct record_header header;
	struct thread_identity thread;
	struct wait_span span;
	u64 weight; /* unless the rarity is 1, which makes it count for its own length */
	u64 is_final;
};

struct sweep_state {
	u64 adopts_since;
	u64 reports_all;
	u64 deferred;
	/* The wait whose stack is being taken. */
	u64 task;
	u64 since;
};

struct agent_facts {
	u64 pid_namespace;
	u64 pid_namespace_level;
	u64 exec_count;
	u64 inode;
};
