/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Numbers that are known only on the host, so that one compiled program fits every kernel.
 *
 * The agent defines each name of these forms as an AT_LOAD, and writes its value into that
 * instruction before it loads the program. So the verifier sees a constant, and skips dead branches.
 *
 *   OFFSET_struct__member   from the kernel's BTF
 *   SIZE_struct             likewise
 *   HAS_struct__member      1 or 0. Only a member that is asked about like this may be missing
 *   LOADED_NAME             see kernel/loading/loader.py
 */

#define AT_LOAD(index)                                                                   \
	({                                                                               \
		u64 at_load;                                                             \
		asm volatile("%0 = %1 ll" : "=r"(at_load) : "i"((u64)LOAD_MARK << 32 | index)); \
		at_load;                                                                 \
	})
