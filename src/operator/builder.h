/* Adds one relation's nodes and stages to a graph. */
#pragma once

#include "operator/graph_parts.h"

struct builder {
    struct graph *graph;
    const struct relation *relation;
    const struct graph_relation *given;
    struct switchboard *board;
    uint32_t next_space, next_mailroom;
    struct error *error;
};

/* How many of the store's spaces builder_add_plan takes for it. */
uint32_t builder_count_spaces(const struct plan *plan);
/* Makes a plan's rows come out of an outlet. */
MUST_CHECK bool builder_add_plan(struct builder *builder, const struct plan *plan,
                                 struct outlet *output);

MUST_CHECK bool builder_connect(struct builder *builder, struct outlet *input,
                                struct outlet *output);
MUST_CHECK bool builder_feed(struct builder *builder, struct outlet *input, struct stage *stage,
                             size_t port);
/* The stage comes after all that were kept before. */
MUST_CHECK bool builder_keep_stage(struct builder *builder, struct stage *stage);
MUST_CHECK bool builder_add_stage(struct builder *builder, struct outlet *input,
                                  struct stage *stage);
MUST_CHECK bool builder_add_transform(struct builder *builder, const struct plan *plan,
                                      bool is_final, struct outlet *input, struct outlet *output);
MUST_CHECK struct outlet *builder_new_outlet(struct builder *builder);
/* The configuration of the stage that fills the relation's own table. */
struct stage_config builder_table_stage(const struct builder *builder, struct outlet *output);
/* Takes the rows of an outlet, and replaces that by the one from which the survivors come. */
MUST_CHECK bool builder_add_survivor(struct builder *builder, struct layout layout,
                                     struct outlet **rows);
/* For a reader that goes by the plan's key. */
MUST_CHECK bool builder_settle_key(struct builder *builder, const struct plan *plan,
                                   struct outlet **rows);
MUST_CHECK struct mailroom *builder_add_mailroom(struct builder *builder);
