/* An edit as `pawl check` prints it: a line for each relation, and then the refusals. */
#include "base/report.h"
#include "engine/edit.h"
#include "engine/fill_progress.h"
#include "table/layout.h"

static void start_line(const char *verb, const char *name, struct buffer *out)
{
    buffer_printf(out, "  %-8s ", verb);
    plan_show_name(name, out);
}

static void describe_inputs(const struct edit *edit, const struct pipeline_plan *plan,
                            const struct relation *reader, struct buffer *out)
{
    for (size_t i = 0, shown = 0; i < reader->index; i++) {
        const struct relation *input = plan->relations[i];
        if (!plan_scans(reader->plan, i))
            continue;
        buffer_put_string(out, shown++ ? ", " : " from ");
        plan_show_name(input->name, out);
        if (!edit->verdicts[i].is_new && !edit->verdicts[i].is_unfilled)
            buffer_put_string(out, relation_is_stored(input) ? " (stored rows)" : " (read again)");
    }
}

static void describe_relation(const struct edit *edit, const struct pipeline_plan *plan,
                              const struct relation *relation, struct buffer *out)
{
    const struct verdict *verdict = &edit->verdicts[relation->index];
    if (verdict->is_new && !verdict->keeps_position) {
        const char *verb = verdict->stored ? "rebuild" : verdict->is_unfilled ? "fill" : "add";
        start_line(verb, relation->name, out);
        describe_inputs(edit, plan, relation, out);
    } else if (verdict->is_unfilled) {
        start_line("resume", relation->name, out);
        describe_inputs(edit, plan, relation, out);
    } else {
        start_line("keep", relation->name, out);
        if (verdict->keeps_position && !relation->is_mirrored)
            buffer_put_string(out, ", without the rows that nothing reads any more");
        if (verdict->is_reloaded)
            buffer_printf(out, ", and load its table again for %s",
                          verdict->gains_columns ? "the columns that it lacks" : "a copy");
    }
    buffer_put_byte(out, '\n');
}

void edit_describe(const struct edit *edit, const struct definition *definition,
                   const struct record *stored, struct buffer *out)
{
    const struct pipeline_plan *plan = definition->plan;
    REPORT_LINE(out, "with the state in %s, a run would", definition->directory);
    for (size_t i = 1; i < plan->relation_count; i++) {
        if (relation_has_state(plan->relations[i]) && !edit->verdicts[i].is_refused)
            describe_relation(edit, plan, plan->relations[i], out);
    }
    for (size_t i = 0; i < stored->relation_count; i++) {
        if (!names_contain(definition->removed, stored->relations[i].name))
            continue;
        start_line("remove", stored->relations[i].name, out);
        buffer_put_byte(out, '\n');
    }
    buffer_put_slice(out, buffer_slice(&edit->refusals));
}
