#include "demo_orders.h"

#include <errno.h>
#include <string.h>

const char demo_pipeline_sql[] =
    "    CREATE TABLE orders (id bigint, region text, status text, amount numeric(12,2))\n"
    "      WITH (connector = 'file', path = 'orders.jsonl');\n"
    "\n"
    "    CREATE MATERIALIZED VIEW totals AS\n"
    "      SELECT region, count(*) AS orders, sum(amount) AS revenue\n"
    "      FROM orders WHERE status = 'paid' GROUP BY region;\n";

/* In name order, like the query's rows. */
static const char *const regions[DEMO_REGIONS] = {"africa", "america", "asia", "europe", "oceania"};

/* A linear congruential generator, of which only the high bits are any good. */
static int random_below(struct demo_orders *orders, int limit)
{
    orders->random = orders->random * 6364136223846793005u + 1442695040888963407u;
    return (int)(orders->random >> 33) % limit;
}

bool demo_orders_append(struct demo_orders *orders, int count)
{
    for (int i = 0; i < count; i++) {
        int region = random_below(orders, DEMO_REGIONS);
        int cents = 100 + random_below(orders, 20000);
        bool paid = random_below(orders, 10) > 0;
        fprintf(orders->file,
                "{\"id\":%lld,\"region\":\"%s\",\"status\":\"%s\",\"amount\":%d.%02d}\n",
                ++orders->written, regions[region], paid ? "paid" : "refunded", cents / 100,
                cents % 100);
        if (paid) {
            orders->tally[region].paid++;
            orders->tally[region].cents += cents;
        }
    }
    if (fflush(orders->file) == 0 && !ferror(orders->file))
        return true;
    log_error("", "cannot write the demo's orders: %s", strerror(errno));
    return false;
}

/* A region's totals as text, which is how the library gives them. */
struct totals {
    char region[32];
    char orders[32];
    char revenue[32];
};

static struct totals tallied_totals(const struct demo_orders *orders, size_t region)
{
    struct totals totals;
    long long cents = orders->tally[region].cents;
    snprintf(totals.region, sizeof totals.region, "%s", regions[region]);
    snprintf(totals.orders, sizeof totals.orders, "%lld", orders->tally[region].paid);
    snprintf(totals.revenue, sizeof totals.revenue, "%lld.%02lld", cents / 100, cents % 100);
    return totals;
}

/* Past the last row, the totals are empty. */
static pawl_error *next_stored_totals(pawl_result *result, struct totals *totals)
{
    *totals = (struct totals){0};
    char *const fields[] = {totals->region, totals->orders, totals->revenue};
    bool has_row;
    pawl_error *error = pawl_result_next(result, &has_row);
    for (size_t i = 0; !error && has_row && i < sizeof fields / sizeof *fields; i++) {
        const char *text;
        error = pawl_result_text(result, i, &text);
        if (!error && text)
            snprintf(fields[i], sizeof totals->region, "%s", text);
    }
    return error;
}

static pawl_error *compare_rows(const struct demo_orders *orders, pawl_result *result, bool *equal)
{
    printf("    %-8s %22s   %22s\n", "", "Pawl's view", "The demo's own tally");
    printf("    %-8s %8s %13s   %8s %13s\n", "region", "orders", "revenue", "orders", "revenue");
    struct totals stored;
    *equal = true;
    for (size_t region = 0; region < DEMO_REGIONS; region++) {
        pawl_error *error = next_stored_totals(result, &stored);
        if (error)
            return error;
        struct totals tallied = tallied_totals(orders, region);
        bool same = strcmp(stored.region, tallied.region) == 0 &&
                    strcmp(stored.orders, tallied.orders) == 0 &&
                    strcmp(stored.revenue, tallied.revenue) == 0;
        printf("    %-8s %8s %13s   %8s %13s   %s\n", tallied.region, stored.orders, stored.revenue,
               tallied.orders, tallied.revenue, same ? "equal" : "DIFFERENT");
        *equal &= same;
    }
    pawl_error *error = next_stored_totals(result, &stored);
    *equal &= !*stored.orders;
    return error;
}

bool demo_orders_compare(const struct demo_orders *orders, const char *state_directory)
{
    pawl_result *result;
    bool equal = false;
    pawl_error *error = pawl_query(
        state_directory, "SELECT region, orders, revenue FROM totals ORDER BY region", &result);
    if (!error) {
        error = compare_rows(orders, result, &equal);
        pawl_result_close(result);
    }
    if (!error && !equal)
        log_error("", "the view differs from the tally, which is a bug in Pawl");
    return console_outcome(error) == EXIT_OK && equal;
}
