/* What the manual's fragments of C use without declaring it. */
#pragma once

#include <pawl.h>
#include <string.h>

extern pawl_pipeline *pipeline;
extern pawl_replica *replica;
extern pawl_feed *feed;
extern pawl_producer *producer;
extern pawl_result *result;
extern pawl_row *row;
extern const char *sql, *saved_token, *name;
extern char *report, *token;
extern uint64_t durable, input_position;
extern size_t account;

bool read_input(uint64_t number, pawl_row *into);
bool more_input(void);
bool time_for_a_checkpoint(void);
void save_durably(uint64_t position, const char *saved);
