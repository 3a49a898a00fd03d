/* The functions that change a state directory from outside a run. */
#include "api/outcome.h"
#include "engine/drop.h"
#include "engine/reload.h"
#include "engine/unpark.h"

pawl_error *pawl_reload(const char *state_directory, const char *table, bool is_forced,
                        char **report)
{
    struct error error;
    struct buffer text = {0};
    return api_text_outcome(reload_request(state_directory, table, is_forced, &text, &error), &text,
                            report, &error);
}

pawl_error *pawl_unpark(const char *state_directory, const char *table, const char *input,
                        pawl_unparking how, char **report)
{
    struct error error;
    struct buffer text = {0};
    bool ok = (how == PAWL_UNPARK_RETRY || how == PAWL_UNPARK_SKIP ||
               FAIL(&error, ERROR_INVALID, "an input is either retried or skipped")) &&
              unpark_request(state_directory, table, input, how == PAWL_UNPARK_SKIP, &text, &error);
    return api_text_outcome(ok, &text, report, &error);
}

pawl_error *pawl_drop(const char *file, const char *state_directory, bool for_real, char **report)
{
    struct error error;
    struct path found;
    struct buffer text = {0};
    struct definition definition = {0};
    bool ok = (file || drop_find_file(state_directory, &found, &error)) &&
              definition_load(&definition, file ? file : found.text, state_directory, &error) &&
              drop_pipeline(&definition, for_real, &text, &error);
    definition_free(&definition);
    return api_text_outcome(ok, &text, report, &error);
}
