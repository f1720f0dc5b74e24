/* What a supervisor attaches to a target (target/target.h) for the analysis. Dumps store these: never rename
 * one. */
#pragma once

/* A sentence on why the capture was made. */
#define HS_NOTE_TRIGGER "supervisor/trigger"
/* The address, in 8 little-endian bytes, of the exception that ended the job. Its frames count as running. */
#define HS_NOTE_EXCEPTION "supervisor/exception"
/* The process's resident memory over time: see timeline.h. */
#define HS_NOTE_TIMELINE "supervisor/timeline"
