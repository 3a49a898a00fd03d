/* Where the rest of the engine meets a cluster. Each is called only if the engine is a member of
 * one.
 */
#pragma once

#include "engine/observer.h"
#include "operator/graph.h"

struct engine;
struct sink;

/* Touches no broker yet. */
MUST_CHECK bool cluster_open(struct engine *engine, struct error *error);
struct summary;
/* Joins, and then runs the engine's loop in each tenure. */
MUST_CHECK bool cluster_run(struct engine *engine, struct summary *summary, struct error *error);
void cluster_close(struct engine *engine);

/* For opening a tenure's sources and operators. */
const struct slots *cluster_slots(const struct engine *engine);
/* Of a source, by its number among the sources. */
size_t cluster_first_partition_count(const struct engine *engine, size_t source);
struct exchange *cluster_exchange(struct engine *engine);
/* Whether it does what is done only once, before any input. */
bool cluster_is_founding(const struct engine *engine);
struct journal_medium cluster_journal(struct engine *engine);
struct slice cluster_recovered_notes(const struct engine *engine);

/* For the loop. An ERROR_BUSY if the slots are lost; *must_end if they are to be handed over. */
MUST_CHECK bool cluster_poll(struct engine *engine, bool *must_end, struct error *error);
/* Whether the tenure ends only for more slots. Then this holds the journal, and so all new calls.
 */
bool cluster_keeps_calls(struct engine *engine);
void cluster_resume_journal(struct engine *engine);
/* Takes in what other slots have sent, if there is any. */
MUST_CHECK bool cluster_step(struct engine *engine, bool *has_worked, struct error *error);
bool cluster_may_read_input(const struct engine *engine);
/* Readable when cluster_step may have work. */
int cluster_descriptor(const struct engine *engine);
/* Takes over a sink's events of this step. */
MUST_CHECK bool cluster_collect(struct engine *engine, struct sink *sink, struct error *error);
/* Whether so much waits to be sent that input must wait for a checkpoint. */
bool cluster_is_at_limit(const struct engine *engine);
/* Under `once`, when this member has nothing left to do: whether no member has. */
bool cluster_is_finished(struct engine *engine);
/* Whether the run has been told to stop, and a database still lacks results that it could get. */
bool cluster_awaits_delivery(struct engine *engine);
/* NULL if there is none. */
const struct error *cluster_problem(const struct engine *engine, bool must_need_user);

/* A checkpoint's parts: at its capture, on its thread before it is written, and once it is applied.
 */
MUST_CHECK bool cluster_mark(struct engine *engine, struct error *error);
MUST_CHECK bool cluster_commit(const struct engine *engine, struct error *error);
MUST_CHECK bool cluster_persisted(struct engine *engine, struct error *error);

void cluster_describe(const struct engine *engine, struct health *health);
/* For the thread of a look. Sets the observation's survey, if there can be one. */
MUST_CHECK bool cluster_survey(struct engine *engine, struct observation *observation,
                               struct error *error);
