/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Empty: bcc includes it, but tidprof uses nothing from it. */
