/* A thread that delivers a cluster's committed results to one database. It runs on the member that
 * has slot (target number modulo the slots).
 *
 * A record of the results topic is events, after the shapes that they need. The target's ledger has
 * the next offset as its number, and the charter's id as its run, so it fences a former owner. */
#pragma once

#include "connector/kafka/cluster/membership.h"
#include "connector/sink.h"

struct cluster_courier_config {
    const struct site *site;
    struct membership *membership;
    uint64_t charter_id;
    size_t number; /* of the target, and so of its partition */
    const struct sink_type *type;
    struct target_config target; /* the courier sets `stopping` */
    const struct bell *bell;     /* rings when the state has changed */
};

struct cluster_courier_state {
    bool has_read_ledger;
    int64_t delivered;    /* every committed record before this offset is in the target */
    uint64_t deliveries;  /* by this courier */
    struct error problem; /* ERROR_NONE if there is none; kinds as in connector/sink.h */
};

struct cluster_courier;

/* What the config points to must outlive the courier. */
MUST_CHECK struct cluster_courier *
cluster_courier_start(const struct cluster_courier_config *config, struct error *error);
/* Abandons a delivery that is under way. Does nothing for NULL. */
void cluster_courier_stop(struct cluster_courier *courier);
void cluster_courier_look(struct cluster_courier *courier, struct cluster_courier_state *state);
