#include "specimen.h"

#include "api/pipeline.h"
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

static const char sql[] =
    "SET workers = 1;"
    "CREATE TABLE o (id int PRIMARY KEY, b boolean, s smallint, i int, l bigint, r real, d float8,"
    "  n numeric, p numeric(12,2), t text, y bytea, u uuid, dt date, ts timestamp, tz timestamptz,"
    "  iv interval, j jsonb) WITH (connector = 'file', path = 'o.csv');"
    "CREATE TABLE e (k int, t text, ts timestamp) WITH (connector = 'file', path = 'e.jsonl');"
    "CREATE MATERIALIZED VIEW a AS SELECT * FROM e;"
    "CREATE MATERIALIZED VIEW g AS SELECT k, count(*) AS c FROM e GROUP BY k;"
    "CREATE MATERIALIZED VIEW bag AS SELECT b, p FROM o;"
    "CREATE TABLE m (dt date, t text, p numeric OPTIONS (agg 'sum'), PRIMARY KEY (dt, t))"
    "  PARTITION BY LIST (dt) WITH (merge_engine = 'aggregation', buckets = 2);"
    "INSERT INTO m SELECT ts::date, t, k FROM e;"
    "CREATE TABLE out () WITH (connector = 'file', path = 'out');"
    "INSERT INTO out SELECT * FROM g;";

static const char o_rows[] =
    "id,b,s,i,l,r,d,n,p,t,y,u,dt,ts,tz,iv,j\n"
    "1,t,2,3,40,0.5,2.25,1.50,19.99,Ab "
    "cé,\\x6100ff,00000000-0000-0000-0000-00000000002a,2024-02-29,"
    "2024-01-31 23:59:59.5,2026-03-08 07:30:00+00,1 mon -2 days 03:00:00,\"{\"\"a\"\":[1,null]}\"\n"
    "2,f,-32768,2147483647,-9223372036854775808,NaN,-1.7e308,"
    "99999999999999999999999999999999999999,"
    "-0.01,\"\",\\x,ffffffff-ffff-ffff-ffff-ffffffffffff,infinity,294276-12-31 23:59:59,"
    "4714-11-24 00:00:00+00 BC,178000000 years,\"[1e30,\"\"x\"\",[]]\"\n"
    "3,,,,,,,,,,,,,,,,\n";

static const char e_rows[] = "{\"k\":1,\"t\":\"a\",\"ts\":\"2026-01-01 00:00:01\"}\n"
                             "{\"k\":1,\"t\":\"b/c\",\"ts\":\"2026-01-01 00:01:30\"}\n"
                             "{\"k\":3,\"t\":\"a\",\"ts\":\"2026-01-02 12:00:00\"}\n";

static pawl_pipeline *pipeline;

static void check_call(pawl_error *error)
{
    if (error)
        fprintf(stderr, "error: %s\n", pawl_error_message(error));
    CHECK(!error);
}

static void open_pipeline(void)
{
    check_call(pawl_pipeline_open(scratch_path("pipeline.sql").text, scratch_path("state").text,
                                  &pipeline));
}

static void close_pipeline(void)
{
    pawl_pipeline_close(pipeline);
}

struct observer *specimen_observer(void)
{
    if (!pipeline) {
        write_file(scratch_path("pipeline.sql").text, slice_of(sql));
        write_file(scratch_path("o.csv").text, slice_of(o_rows));
        write_file(scratch_path("e.jsonl").text, slice_of(e_rows));
        open_pipeline();
        check_call(pawl_pipeline_run_once(pipeline));
        close_pipeline();
        /* Stepped, it does nothing of its own accord that would pass for an input's coverage. */
        open_pipeline();
        check_call(pawl_pipeline_step(pipeline, &(bool){false}));
        CHECK(atexit(close_pipeline) == 0);
    }
    return engine_observer(pipeline->engine);
}
