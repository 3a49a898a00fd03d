/* How far a member and its cluster have got: for a run that waits to end, and for looks. */
#include "base/clock.h"
#include "engine/cluster/cluster.h"

#include <stdio.h>
#include <stdlib.h>

#define SURVEY_PAUSE_MS 50
#define STATUS_SURVEY_MS 1000

/* The end */

static bool has_delivered(const struct cluster *cluster, const struct survey *survey)
{
    bool has = true;
    for (size_t i = 0; has && cluster->tenure && i < cluster->charter.target_count; i++) {
        const struct database_target *target = &cluster->tenure->targets[i];
        has = !target->courier || target->state.delivered >= survey->results_ends[i];
    }
    return has;
}

/* Gives whether a survey has come that began after the last call that gave one. */
static bool take_survey(struct cluster *cluster, struct survey *survey)
{
    if (!cluster->awaited_survey && clock_steady_ms() >= cluster->survey_due_ms)
        cluster->awaited_survey = surveyor_ask(cluster->surveyor);
    TRY(cluster->awaited_survey);
    surveyor_await(cluster->surveyor, cluster->awaited_survey, 0, survey);
    TRY(survey->number >= cluster->awaited_survey);
    cluster->awaited_survey = 0;
    cluster->survey_due_ms = clock_steady_ms() + SURVEY_PAUSE_MS;
    return true;
}

bool cluster_is_finished(struct engine *engine)
{
    struct cluster *cluster = engine->cluster;
    if (cluster->tenure && (engine->has_changes || engine->checkpointer.stage != CHECKPOINT_NONE)) {
        if (engine->has_changes)
            checkpoint_request(engine);
        cluster->awaited_survey = 0;
        return false;
    }
    struct survey survey;
    return take_survey(cluster, &survey) && survey.is_finished &&
           (has_delivered(cluster, &survey) || cluster_problem(engine, true));
}

bool cluster_awaits_delivery(struct engine *engine)
{
    struct cluster *cluster = engine->cluster;
    struct survey survey;
    bool has_courier = false;
    for (size_t i = 0; i < cluster->charter.target_count; i++)
        has_courier |= cluster->tenure->targets[i].courier != NULL;
    return has_courier && !cluster_problem(engine, false) &&
           !(take_survey(cluster, &survey) && has_delivered(cluster, &survey));
}

/* Looks */

const struct error *cluster_problem(const struct engine *engine, bool must_need_user)
{
    const struct cluster *cluster = engine->cluster;
    const struct tenure *tenure = cluster->tenure;
    for (size_t i = 0; tenure && tenure->is_open && i < cluster->charter.target_count; i++) {
        const struct error *problem = &tenure->targets[i].problem.error;
        if (problem->kind != ERROR_NONE && !(must_need_user && problem->kind == ERROR_IO))
            return problem;
    }
    return must_need_user || cluster->problem.error.kind == ERROR_NONE ? NULL
                                                                       : &cluster->problem.error;
}

void cluster_describe(const struct engine *engine, struct health *health)
{
    const struct cluster *cluster = engine->cluster;
    const struct tenure *tenure = cluster->tenure;
    struct member_health *member = &health->member;
    bool is_open = tenure && tenure->is_open;
    bool is_spare = !tenure && cluster->standing.has_joined;
    snprintf(member->label, sizeof member->label, "%s", cluster->label);
    member->slots = tenure ? tenure->slots : (struct slots){.total = cluster->standing.slots.total};
    member->has_slots_up_to_date = is_open;
    if (tenure && tenure->is_restoring) {
        member->is_restoring = true;
        member->offsets_to_restore = topic_reader_left(tenure->reader);
    }
    member->restored_keys = tenure ? tenure->restored_keys : 0;
    if (!is_open && !is_spare && strcmp(health->state, "running") == 0)
        health->state = "loading";
    health_add_problem(health, &cluster->problem);
    for (size_t i = 0; is_open && i < cluster->charter.target_count; i++)
        health_add_problem(health, &tenure->targets[i].problem);
}

bool cluster_survey(struct engine *engine, struct observation *observation, struct error *error)
{
    struct surveyor *surveyor = engine->cluster->surveyor;
    if (!surveyor)
        return true;
    if (!(observation->survey = malloc(sizeof *observation->survey)))
        return FAIL_MEMORY(error);
    surveyor_await(surveyor, surveyor_ask(surveyor), clock_steady_ms() + STATUS_SURVEY_MS,
                   observation->survey);
    return true;
}
