/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The one translation unit. bcc rewrites map calls in it alone, so the agent inlines the includes.
 * The agent also repeats each "For each NAME" block for the runtimes in its registry; see
 * kernel/loading/inputs.py.
 */

#define BPF_LICENSE Dual MIT/GPL

#include "helpers.h"
#include "abi.h"
#include "at_load.h"
#include "task.h"
#include "output.h"
#include "thinning.h"
#include "losses.h"
#include "select_name.h"
#include "select_full_name.h"
#include "followed_cgroups.h"
#include "select_cgroup.h"
#include "select.h"
#include "accounting.h"
#include "select_executable.h"
#include "name_requests.h"
#include "agent_facts.h"
#include "arch_MACHINE.h"
#include "rules.h"
#include "walk_state.h"
#include "fork.h"
#include "script_notes.h"
#include "thread_state.h"
#include "jit_region.h"
/* For each NAME that has a header: */
#include "runtimes/NAME.h"
/* End of each. */
#include "walk.h"
#include "send.h"
#include "budget.h"
#include "stages.h"
#include "cpu_sampler.h"
#if WITH_WAITS
#include "wait_sampler.h"
#include "wait_sweep.h"
#endif
